// A chat records its prompt as a change to an earlier one. This puts the whole together.

/** `prompt.earlier` is the prompt that its `base` names, where that was recorded. */
function wholePrompt(prompt) {
  const pieces = [];
  const seen = new Set();
  let { system, tools, tool_specs: specs } = prompt;
  let [wanted, at, oldest] = [Infinity, prompt, prompt];
  for (; at && !seen.has(at); at = at.earlier) {
    seen.add((oldest = at));
    if (wanted > at.kept) {
      pieces.push([at.messages].flat().slice(0, wanted - at.kept));
      wanted = at.kept;
    }
    if (system === undefined) system = at.system;
    if (tools === undefined) [tools, specs] = [at.tools, at.tool_specs];
  }
  const broken = oldest.base != null;
  return {
    system,
    tools: tools ?? [],
    specs: parsedIfJson(specs),
    messages: pieces.reverse().flat(),
    // The chat that holds the rest, if some of this prompt is in one that was not recorded.
    gap: broken && (wanted || system === undefined || !tools) ? oldest.base : null,
  };
}

/** Masking may have left text that is no longer JSON. */
function parsedIfJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
