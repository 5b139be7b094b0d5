// A run's page: wires the summary, the timeline, the search and the detail together.

const run = readRun(parseExactly(byId("data").textContent));
const [tree, detail, search] = ["tree", "detail", "search"].map(byId);
let pattern = null;
let addressTimer;

const timeline = new Timeline(tree, byId("axis"), run, {
  onSelect(node) {
    detail.replaceChildren(...detailView(node, { start: node.start, pattern }));
    detail.scrollTop = 0;
    detail.querySelector("mark")?.scrollIntoView({ block: "nearest" });
    // Browsers limit how often the address may change, and a held key would pass that.
    clearTimeout(addressTimer);
    addressTimer = setTimeout(() => history.replaceState(null, "", `#${node.number}`), 150);
  },
  onOpen(byKey) {
    document.body.classList.add("reading");
    if (byKey) detail.focus();
  },
});

function backToTree() {
  document.body.classList.remove("reading");
  tree.focus();
}

function applySearch() {
  pattern = patternFor(search.value);
  const matches = pattern && run.nodes.filter((node) => holds(node, pattern));
  byId("found").textContent = matches ? plural(matches.length, "match", "matches") : "";
  byId("fold").textContent = "Collapse";
  timeline.filter(matches);
  timeline.select(matches?.[0] ?? timeline.selected);
}

function clearSearch() {
  if (!search.value) return;
  search.value = "";
  applySearch();
}

/** The first of `nodes`, or the next when one of them is selected. */
function selectNext(nodes) {
  if (nodes.length) timeline.select(nodes[(nodes.indexOf(timeline.selected) + 1) % nodes.length]);
}

function jumpToError() {
  if (!run.errors.length) return;
  clearSearch();
  selectNext(run.errors);
  document.body.classList.add("reading");
  tree.focus();
}

function toggleFolds({ target }) {
  const fold = target.textContent === "Collapse";
  timeline.foldAll(fold);
  target.textContent = fold ? "Expand" : "Collapse";
}

function followAddress() {
  const node = run.nodes[Number(location.hash.slice(1))] ?? run.nodes[0];
  if (node !== timeline.selected) timeline.select(node);
}

showSummary(run);
setUpTheme(byId("theme"));
search.before(icon("search"));
search.oninput = applySearch;
byId("error").append(icon("alert"), "Jump to error");
Object.assign(byId("error"), { hidden: !run.errors.length, onclick: jumpToError });
byId("fold").onclick = toggleFolds;
byId("back").onclick = backToTree;
onKeys(document, { "/": () => search.select(), e: jumpToError, Escape: backToTree });
onKeys(search, {
  Enter: () => selectNext([...(timeline.matches ?? [])]),
  ArrowDown: backToTree,
  Escape() {
    clearSearch();
    backToTree();
  },
});
addEventListener("hashchange", followAddress);
followAddress();
tree.focus();
