// The detail panel. It takes a node as report.json has it, with its own `prompts` added.

const SHOWN_MESSAGES = 12;
const CONTENT_TITLES = { prompt: "Input", arguments: "Input", output: "Output", result: "Output" };

const notesWith = (node, key) => node.notes.filter((note) => Object.hasOwn(note.values, key));
const lastNote = (node, key) => notesWith(node, key).at(-1)?.values[key];
const isRetry = ({ values }) => "attempt" in values || "refused" in values;
const retriesOf = (node) => (node.kind === "chat" ? node.notes.filter(isRetry) : []);

/** What is out of the ordinary about a node, in a word or two each. */
function badgesOf(node) {
  const warning = (text) => h("span.badge.warning", text);
  const retries = retriesOf(node).length;
  const rounds = node.kind === "loop" && lastNote(node, "round");
  return [
    retries && warning(plural(retries, "retry", "retries")),
    node.kind === "chat" && node.usage?.chat_calls > 1 && warning(`${node.usage.chat_calls} calls`),
    rounds && h("span.badge.neutral", plural(rounds, "round")),
    node.kind === "loop" && lastNote(node, "ended") === "max_iterations" && warning("exhausted"),
    node.content.source === "rescued" && warning("rescued"),
    node.content.finish_reason === "length" && warning("cut short"),
    lastNote(node, "recovered_from") && warning("recovered"),
  ];
}

/** A few words that tell a node from its siblings of the same name. */
function hintFor({ content: { arguments: input, reply, prompt } }) {
  const brief = (value) => asText(value).slice(0, 120);
  if (isRecord(input)) return Object.values(input).slice(0, 4).map(brief).join(", ");
  if (!Array.isArray(reply?.tool_calls)) return brief(input ?? reply?.content ?? prompt);
  return `→ ${reply.tool_calls.map((call) => brief(call?.name ?? call)).join(", ")}`;
}

/** `start` is in seconds from the start of the run, and `pattern` is what to highlight. */
function detailView(node, { start, pattern } = {}) {
  const { content } = node;
  const sections = [
    calloutsOf(node, pattern),
    node.notes.length && notesSection(node, pattern),
    "reply" in content && section("Reply", content.reply, messageView(content.reply, pattern)),
    node.prompts.length && promptSection(node.prompts, pattern),
    Object.entries(CONTENT_TITLES).map(([key, title]) => {
      if (content[key] == null) return null;
      const failed = key === "result" && node.status === "failed";
      const view = valueView(content[key], pattern, node.kind === "tool" ? ".code" : "");
      const box = h(failed ? ".callout.failed" : ".box", view);
      return section(failed ? "Error, as the model read it" : title, content[key], box);
    }),
  ];
  const body = h(".sections", sections);
  if (!body.children.length) body.append(h("p.empty", "No text was recorded for this step."));
  const status = statusBadge(node.status);
  const name = h(`.name.${node.kind}`, icon(node.kind), h("h2.clip", node.name), status);
  name.append(h(".offered", badgesOf(node)));
  return [h("header", name, h("code.path", node.id), factsOf(node, start)), body];
}

function factsOf({ kind, name, usage, content, duration: seconds }, start) {
  const chats = usage?.chat_calls;
  const facts = [
    ["Start", start !== undefined && `+${duration(start)}`],
    ["Time", duration(seconds)],
    ["Model calls", chats > (kind === "chat" ? 1 : 0) && count(chats)],
    ["Tool calls", usage?.tool_calls > (kind === "tool" ? 1 : 0) && count(usage.tool_calls)],
    ["Tokens in", chats && count(usage.input_tokens)],
    ["Cached", usage?.cached_tokens && count(usage.cached_tokens)],
    ["Cache writes", usage?.cache_write_tokens && count(usage.cache_write_tokens)],
    ["Tokens out", chats && count(usage.output_tokens)],
    ["Cost", (chats || usage?.cost_usd) && dollars(usage.cost_usd)],
    ["Answered by", content.model !== name && asText(content.model)],
    ["Finish", asText(content.finish_reason)],
    ["Call", asText(content.call_id)],
  ];
  return h("dl.facts", facts.map(([label, value]) => value && figure(label, value)));
}

function calloutsOf(node, pattern) {
  const callout = (tone, title, value) =>
    h(`.callout.${tone}`, h("strong", title), valueView(value, pattern));
  const { error, reason, source } = node.content;
  const abandoned = node.duration === null && node.status !== "running";
  const ended = node.kind === "loop" && lastNote(node, "ended");
  const rounds = plural(lastNote(node, "round"), "round");
  return [
    error && callout("failed", "Error", error),
    reason && callout(node.status, capitalized(node.status), reason),
    abandoned && callout("warning", "Never ended", "Its parent ended without it."),
    ended === "until" && callout("done", "Loop ended", `Its condition was met after ${rounds}.`),
    ended === "max_iterations" &&
      callout("warning", "Loop ended", `It reached max_iterations: ${rounds}, and no success.`),
    source === "rescued" &&
      callout("warning", "Rescued call", "The model wrote this call as text, not as a tool call."),
  ];
}

function section(title, copied, ...children) {
  const button = h("button.plain", "Copy");
  button.onclick = async () => {
    const text = asText(typeof copied === "function" ? copied() : copied, 2);
    const written = navigator.clipboard?.writeText(text) ?? Promise.reject();
    button.textContent = await written.then(() => "Copied", () => "Cannot copy");
  };
  return h("section", { "aria-label": title }, h("header", h("h3", title), button), children);
}

function notesSection(node, pattern) {
  const noteView = ({ time, values }) =>
    h(".note", h("span", `+${duration(Math.max(0, time - node.time))}`), valueView(values, pattern));
  const title = retriesOf(node).length === node.notes.length ? "Retries" : "Notes";
  return section(title, node.notes, h(".box", node.notes.map(noteView)));
}

/** The last version is the one that the model saw. A hook that changes a prompt adds one. */
function promptSection(versions, pattern) {
  const shown = h(".stack");
  let whole;
  const labels = versions.map((_, at) =>
    at ? `As sent${versions.length > 2 ? ` (${at})` : ""}` : "Before plugins changed it",
  );
  const buttons = choices(labels, versions.length - 1, (at) => {
    whole = wholePrompt(versions[at]);
    shown.replaceChildren(promptView(whole, pattern));
  });
  const copied = () => ({
    system: whole.system,
    tools: whole.specs ?? whole.tools,
    messages: whole.messages,
  });
  return section("Prompt", copied, versions.length > 1 && h(".choices", buttons), shown);
}

function promptView({ system, tools, specs, messages, gap }, pattern) {
  const views = (some) => some.map((message) => messageView(message, pattern));
  const early = Math.max(0, messages.length - SHOWN_MESSAGES);
  const firstMatch = pattern ? messages.findIndex((each) => asText(each).search(pattern) >= 0) : -1;
  const folded = firstMatch < 0 ? early : Math.min(early, firstMatch);
  const unfold = h("button", `Show ${plural(folded, "earlier message")}`);
  unfold.onclick = () => unfold.replaceWith(h(".stack", views(messages.slice(0, folded))));
  const offered = [tools].flat().map((tool) => h("span.badge.tool", asText(tool)));
  const specsView = specs && h(".box", textView(asText(specs, 2), pattern, ".code"));
  return h(
    ".stack",
    gap && h(".callout.warning", `Some of this prompt may be in ${gap}, which was not recorded.`),
    offered.length && h(".offered", h("span.muted", "Tools"), offered),
    offered.length && specs && h("details.specs", h("summary", "Descriptions and schemas"), specsView),
    system != null && messageView({ role: "system", content: system }, pattern),
    folded && unfold,
    views(messages.slice(folded)),
  );
}
