// The live page: chooses the run to show, and wires the parts together.

const RESTART_NOTICE_MS = 10000;

const runs = new Runs();
let link = null;
let picked = null;
let errors = [];
let refreshing = 0;
let restartNoticeUntil = 0;

const now = () => graph.run && runs.timeIn(graph.run, link === "live");
const graph = new Graph(byId("graph"), {
  now,
  onSelect() {
    byId("detail").scrollTop = 0;
    refresh();
  },
  onDraw() {
    press("track", camera.mode === "track");
    press("fit", camera.mode === "fit");
    press("expand", graph.expanded);
  },
});
const { camera } = graph;

function press(id, pressed) {
  if (byId(id).ariaPressed !== `${pressed}`) byId(id).ariaPressed = pressed;
}

/** At most once a frame, and never in a hidden tab. */
function refresh() {
  refreshing ||= requestAnimationFrame(() => {
    refreshing = 0;
    const all = runs.newestFirst;
    if (!all.includes(graph.run)) [picked, graph.selected] = [all.includes(picked) ? picked : null, null];
    // A newer run does not take the page from someone who is reading a step.
    const run = picked ?? (graph.selected === null ? all[0] : graph.run) ?? null;
    graph.show(run);
    showTitle(run, link);
    showTotals(run, now());
    showNotices(run, link, performance.now() < restartNoticeUntil);
    showRuns(all, run, runs.forgotten, pick);
    showDetail(run, graph.selected);
    errors = run ? [...run.nodes.values()].filter(isFirstToFail) : [];
    refill(byId("error"), [errors.length], () => [icon("alert"), plural(errors.length, "error")]);
    byId("error").hidden = !errors.length;
    byId("waiting").hidden = run !== null;
    press("follow", !picked && run === all[0]);
  });
}

/** With `null`, the page follows the newest run. */
function pick(run) {
  picked = run;
  graph.select(null);
}

function nextError() {
  const at = errors.findIndex((node) => node.number === graph.selected);
  if (errors.length) graph.goTo(errors[(at + 1) % errors.length]);
}

function closeDetail() {
  graph.select(null);
  graph.element.focus();
}

const actions = {
  follow: () => pick(null),
  error: nextError,
  expand: () => graph.expandAll(!graph.expanded),
  track: () => camera.setMode("track"),
  fit: () => camera.setMode("fit"),
  in: () => camera.zoom(1.3),
  out: () => camera.zoom(1 / 1.3),
  close: closeDetail,
};
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
onKeys(document, {
  n: actions.follow,
  e: actions.error,
  x: actions.expand,
  a: actions.track,
  f: actions.fit,
  "+": actions.in,
  "=": actions.in,
  "-": actions.out,
  Escape: actions.close,
});
onKeys(graph.element, { Enter: () => byId("detail").focus() });
byId("close").append(icon("failed"));
setUpTheme(byId("theme"));
graph.element.focus({ focusVisible: false });

connect(
  (update) => {
    if (runs.apply(update, graph.run)) restartNoticeUntil = performance.now() + RESTART_NOTICE_MS;
  },
  (state) => {
    link = state;
    refresh();
  },
);
// The clocks go on between updates.
setInterval(() => {
  if (link !== "live" || graph.run?.top.status !== "running") return;
  showTotals(graph.run, now());
  graph.redraw();
}, 100);
refresh();
