// What stands around the graph: the title, totals, notices, list of runs and detail panel.

const LINKS = {
  live: ["done", "Connected"],
  ended: ["neutral", "App closed"],
  lost: ["warning", "Reconnecting", "The connection is lost. This is what was last seen, and the page keeps trying."],
  refused: ["failed", "Old address", "The program was restarted with a new token. Open the address that it printed."],
};

const shownIn = new WeakMap();

/** Fills an element when `sources` have changed, and so leaves a reader's selection alone. */
function refill(element, sources, children) {
  if (shownIn.get(element)?.every((source, at) => source === sources[at])) return;
  shownIn.set(element, sources);
  element.replaceChildren(...children().flat().filter(Boolean));
}

function showTitle(run, link) {
  const [tone, label] = LINKS[link] ?? ["neutral", "Connecting"];
  refill(byId("link"), [link], () => [h(`span.badge.${tone}`, label)]);
  document.body.classList.toggle("connected", link === "live");
  refill(byId("title"), [run, run?.top.status], () => {
    document.title = run ? `${run.top.name}: ${run.top.status} · Thena live` : "Thena live";
    if (!run) return [h("h1", "Thena live")];
    const { name, status, time } = run.top;
    const id = h("code.clip", { title: run.id }, run.id);
    return [h("h1.clip", name), statusBadge(status), h("time.muted", date(time)), id];
  });
  refill(byId("ending"), [run?.top], () => [run && endingView(run.top)]);
}

function showTotals(run, now) {
  const seconds = run && elapsed(run.top, now);
  const steady = run?.top.status === "running" ? Math.floor(seconds * 10) / 10 : seconds;
  refill(byId("totals"), [run?.usage, steady], () => (run ? usageFigures(steady, run.usage) : []));
}

function showNotices(run, link, restarted) {
  const trimmed = run && [...run.nodes.values()].filter((node) => node.trimmed).length;
  const dropped = [
    run?.dropped && plural(run.dropped, "step"),
    trimmed && `text of ${plural(trimmed, "step")}`,
  ].filter(Boolean);
  const notices = [
    LINKS[link]?.[2],
    restarted && "The program was restarted. These are its new runs.",
    run?.forgotten && "Newer runs have taken this one's place (max_runs), so it is no longer updated.",
    dropped.length && `Dropped to save memory: ${dropped.join(", and ")}. The totals count everything.`,
  ].filter(Boolean);
  refill(byId("notices"), [notices.join()], () => notices.map((text) => h("p.callout.warning", text)));
}

const runButtons = new WeakMap();

/** A run keeps its button, and the button its focus, while others come and go. */
function showRuns(runs, shown, forgotten, onPick) {
  const list = byId("runs");
  const buttons = runs.map((run) => {
    if (!runButtons.has(run)) runButtons.set(run, h("button", { onclick: () => onPick(run) }));
    const [button, { name, status, time, content }] = [runButtons.get(run), run.top];
    refill(button, [status, run === shown], () => {
      Object.assign(button, { className: status, title: run.id, ariaCurrent: run === shown });
      const about = `${capitalized(status)} · ${new Date(time * 1000).toLocaleTimeString()}`;
      const prompt = hintFor({ content });
      return [icon(status), h("span.clip", name), prompt && h("small.clip", prompt), h("small.clip", about)];
    });
    return button;
  });
  const wanted = new Set(buttons);
  for (const button of [...list.children]) if (!wanted.has(button)) button.remove();
  buttons.forEach((button, at) => list.children[at] === button || list.insertBefore(button, list.children[at]));
  byId("sidebar").hidden = runs.length < 2;
  const dropped = forgotten && `${plural(forgotten, "earlier run")} dropped (max_runs).`;
  refill(byId("forgotten"), [forgotten], () => [dropped]);
}

/** A round has no detail of its own, so it shows its loop's. */
function showDetail(run, key) {
  const node = key !== null && run.nodes.get(parseInt(key));
  byId("panel").hidden = key === null;
  refill(byId("detail"), [node], () => {
    if (!node) return [h("p.empty", "This step was dropped to save memory.")];
    if (node.prompts.length) linkPromptsOf(run);
    const [header, body] = detailView(node, { start: node.time - run.top.time });
    if (node.trimmed) body.prepend(h("p.callout.warning", "Older text was dropped to save memory."));
    return [header, body];
  });
}
