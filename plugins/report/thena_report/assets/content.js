// Showing content. Masking can leave text where a structure was, so no shape is taken on trust.

const SHOWN_CHARACTERS = 6000;
const MOST_MARKS = 500;

/** A long text is cut to its start, or to the place where `pattern` matches, until asked for. */
function textView(text, pattern, style = "") {
  const view = h(`pre.text${style}`);
  if (text.length <= SHOWN_CHARACTERS) {
    view.append(...(text ? marked(text, pattern) : [h("span.muted", "(empty)")]));
    return view;
  }
  const match = pattern ? text.search(pattern) : 0;
  const start = match > SHOWN_CHARACTERS - 200 ? match - 200 : 0;
  const onclick = () => view.replaceChildren(...marked(text, pattern));
  view.append(
    start ? "…" : "",
    ...marked(text.slice(start, start + SHOWN_CHARACTERS), pattern),
    "…",
    h("button", { onclick }, `Show all ${count(text.length)} characters`),
  );
  return view;
}

function marked(text, pattern) {
  const pieces = [];
  let done = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    pieces.push(text.slice(done, match.index), h("mark", match[0]));
    done = match.index + match[0].length;
    if (pieces.length >= 2 * MOST_MARKS) break;
  }
  return [...pieces, text.slice(done)];
}

const isImage = (value) =>
  isRecord(value) && Object.keys(value).join() === "image,bytes" && Number.isFinite(value.bytes);

/** An object's fields one under another, so that a text in it reads without JSON's escapes. */
function valueView(value, pattern, style = "") {
  if (typeof value === "string") return textView(value, pattern, style);
  if (isImage(value)) return h("p.muted", `Image: ${asText(value.image)}, ${count(value.bytes)} bytes`);
  if (Array.isArray(value) && value.some(isImage)) {
    return h(".stack", value.map((part) => valueView(part, pattern, style)));
  }
  const fields = isRecord(value) ? Object.entries(value) : [];
  if (!fields.length || fields.length > 100) return textView(asText(value, 2), pattern, ".code");
  const fieldView = (field) =>
    textView(asText(field, 2), pattern, typeof field === "string" ? ".code" : ".code.literal");
  return h(
    "dl.fields",
    fields.map(([key, field]) => [h("dt", marked(key, pattern)), h("dd", fieldView(field))]),
  );
}

function messageView(message, pattern) {
  if (!isRecord(message)) return h(".box", valueView(message, pattern));
  const { role, content, reasoning, tool_calls: calls, call_id: id, is_error: failed } = message;
  return h(
    failed ? "article.box.message.failed" : "article.box.message",
    { "data-role": asText(role) },
    h("header", h("strong", asText(role), failed && " error"), id && h("code.clip", asText(id))),
    reasoning && reasoningView(asText(reasoning), pattern),
    (content || !calls) && valueView(content ?? "", pattern, role === "tool" ? ".code" : ""),
    calls && [calls].flat().map((call) => callView(call, pattern)),
  );
}

function reasoningView(text, pattern) {
  const open = pattern && text.search(pattern) >= 0 ? "" : null;
  return h("details", { open }, h("summary", "Reasoning"), textView(text, pattern));
}

function callView(call, pattern) {
  if (!isRecord(call)) return h(".call", valueView(call, pattern, ".code"));
  return h(
    ".call",
    h(
      "header",
      icon("tool"),
      h("b.clip", marked(asText(call.name), pattern)),
      call.source === "rescued" && h("span.badge.warning", "rescued"),
      h("code.id.clip", asText(call.id)),
    ),
    valueView(call.arguments, pattern, ".code"),
  );
}
