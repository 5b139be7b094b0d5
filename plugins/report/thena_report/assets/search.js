// Finding the nodes that hold a text.

function patternFor(query) {
  const text = query.trim();
  return text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi") : null;
}

/** A message is found where it is new, and not again in every later prompt. */
function holds(node, pattern) {
  node.searchable ??= wordsIn([
    node.name,
    node.status,
    Object.values(node.content),
    node.notes.map((note) => note.values),
    node.prompts.map((prompt) => [prompt.system, prompt.messages]),
  ]);
  return node.searchable.search(pattern) >= 0;
}

function wordsIn(values) {
  const words = [];
  for (const stack = [values]; stack.length; ) {
    const value = stack.pop();
    if (Array.isArray(value)) for (const each of value) stack.push(each);
    else if (isRecord(value)) stack.push(Object.entries(value));
    else if (value != null) words.push(asText(value));
  }
  return words.join("\n");
}
