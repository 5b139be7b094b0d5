// From report.json to a tree: linked nodes in reading order, on one clock.

function readRun(report) {
  linkPrompts(report.parts);
  for (const part of report.parts) linkNodes(part);
  const tops = outermost(report.parts.map((part) => part.nodes[0]));
  const { starts, length } = withoutWaits(tops);
  const nodes = [];
  tops.forEach((top, at) => {
    for (const stack = [top]; stack.length; ) {
      const node = stack.pop();
      node.number = nodes.push(node) - 1;
      node.depth = node.above ? node.above.depth + 1 : 0;
      node.start = starts[at] + Math.max(0, node.time - top.time);
      node.length = node.duration ?? Math.max(0, endOf(top) - node.time);
      for (const child of node.children.toReversed()) stack.push(child);
    }
  });
  const errors = nodes.filter(isFirstToFail).sort((a, b) => endOf(a) - endOf(b));
  return { id: report.run_id, tops, nodes, errors, length, usage: totalUsage(tops) };
}

function linkNodes({ nodes, prompts }) {
  const known = new Map();
  for (const node of nodes) {
    Object.assign(node, { above: known.get(node.parent), children: [], prompts: [] });
    node.above?.children.push(node);
    known.set(node.id, node);
  }
  for (const prompt of prompts) known.get(prompt.node).prompts.push(prompt);
  for (const node of nodes) if (node.kind === "loop") numberRounds(node);
}

/** Marks the child that opens each round. */
function numberRounds(loop) {
  let at = 0;
  for (const { time, values } of notesWith(loop, "round")) {
    while (loop.children[at]?.time < time) at++;
    if (loop.children[at]) loop.children[at++].round = values.round;
  }
}

/** `base` means that chat's prompt as it stood then. An agent's part may lean on another part. */
function linkPrompts(parts) {
  const versions = new Map();
  for (const { prompts } of parts) {
    const latest = new Map();
    for (const prompt of prompts) {
      prompt.earlier = latest.get(prompt.base);
      latest.set(prompt.node, prompt);
      if (!versions.has(prompt.node)) versions.set(prompt.node, []);
      versions.get(prompt.node).push(prompt);
    }
  }
  for (const prompt of parts.flatMap((part) => part.prompts)) {
    prompt.earlier ??= versions.get(prompt.base)?.findLast((each) => each.time <= prompt.time);
  }
}

/** An error fails every node on its way up, and counts only where it began. */
function isFirstToFail(node) {
  const passedOn = (child) =>
    child.status === "failed" && child.content.error === node.content.error;
  return node.status === "failed" && !node.children.some(passedOn);
}
