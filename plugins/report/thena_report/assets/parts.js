// One run id may be reported in several parts. These take the top node of each part.

const endOf = (node) => node.time + (node.duration ?? 0);

/** In order of time, without those that another part holds too, such as a sub-agent's. */
function outermost(tops) {
  const kept = [];
  const latest = new Map();
  for (const top of tops.toSorted((a, b) => a.time - b.time || a.id.length - b.id.length)) {
    const path = top.id.split("/");
    const repeated = latest.get(top.id)?.time === top.time;
    const held = path.some((_, length) => {
      const outer = latest.get(path.slice(0, length).join("/"));
      return outer && top.time <= endOf(outer);
    });
    if (repeated || held) continue;
    latest.set(top.id, top);
    kept.push(top);
  }
  return kept;
}

/** Where each part starts on one clock that skips the waits between parts, and its length. */
function withoutWaits(tops) {
  let [length, reached] = [0, -Infinity];
  const starts = tops.map((top) => {
    const start = length - Math.max(0, reached - top.time);
    length = Math.max(length, start + (top.duration ?? 0));
    reached = Math.max(reached, endOf(top));
    return start;
  });
  return { starts, length };
}

const lastToEnd = (tops) => tops.reduce((last, top) => (endOf(top) >= endOf(last) ? top : last));

function totalUsage(nodes) {
  const keys = "chat_calls tool_calls input_tokens cached_tokens output_tokens cost_usd".split(" ");
  return Object.fromEntries(
    keys.map((key) => [key, sumIfKnown(nodes.map((node) => node.usage?.[key]))]),
  );
}
