// Building elements. Text only ever becomes a text node, so markup in it stays text.

const byId = (id) => document.getElementById(id);

/** `h("p.muted", {title}, "text", child)`. Children may be nested lists, and empty ones drop out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (typeof value === "function") element[name] = value;
      else if (value != null) element.setAttribute(name, value);
    }
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const CIRCLE = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z";
const ICONS = {
  workflow: "M2.5 2.5h4v4h-4zM9.5 9.5h4v4h-4zM4.5 6.5v3a2 2 0 0 0 2 2h3",
  loop: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1L13.5 5.5M13.5 2.5v3h-3",
  parallel: "M2 8h3M14 3.5H7a2 2 0 0 0-2 2v5a2 2 0 0 0 2 2h7M5 8h9",
  step: "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
  agent: "M8 1.8 9.7 6.3 14.2 8 9.7 9.7 8 14.2 6.3 9.7 1.8 8 6.3 6.3z",
  chat: "M3.5 2.5h9A1.5 1.5 0 0 1 14 4v5.5a1.5 1.5 0 0 1-1.5 1.5H7.5l-3 2.7V11h-1A1.5 1.5 0 0 1 2 9.5V4a1.5 1.5 0 0 1 1.5-1.5z",
  tool: "M3 4.5 6.5 8 3 11.5M8.5 12h5",
  done: "M3.5 8.5l3 3 6-7",
  failed: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  stopped: "M4.5 4.5h7v7h-7z",
  paused: "M5.5 4v8M10.5 4v8",
  cancelled: `${CIRCLE}M4 12l8-8`,
  alert: `${CIRCLE}M8 5v3.3M8 10.8v.1`,
  theme: `${CIRCLE}M8 2v12M10 3v10M12 4v8`,
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5l3 3",
  chevron: "M6 3.5 10.5 8 6 12.5",
};

function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  const path = svg.appendChild(document.createElementNS(namespace, "path"));
  path.setAttribute("d", ICONS[name] ?? CIRCLE);
  return svg;
}

const statusBadge = (status) => h(`span.badge.${status}`, icon(status), capitalized(status));

/** One entry of a `dl` of figures. */
function figure(label, value, aside) {
  return h("div", h("dt", label), h("dd.clip", value, aside && h("small", aside)));
}

/** Buttons of which one is pressed. */
function choices(labels, chosen, onChoose) {
  const buttons = labels.map((label, at) => h("button", { onclick: () => choose(at) }, label));
  function choose(at) {
    buttons.forEach((button, each) => button.setAttribute("aria-pressed", each === at));
    onChoose(at);
  }
  choose(chosen);
  return buttons;
}

/** Calls the action named by a key, unless the reader is typing or using a browser shortcut. */
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const typing = event.target !== element && event.target.matches("input");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key](event);
  });
}
