// The list of runs, from the lines of JSON at the end of this file.

function readEntries(text) {
  return text.split("\n").flatMap((line) => {
    try {
      return [JSON.parse(line)];
    } catch {
      return []; // Torn by a crash or a full disk.
    }
  });
}

function summarise(entries) {
  const tops = outermost(entries);
  const { name, status } = lastToEnd(tops);
  const { run_id: id, link } = entries.at(-1);
  const prompt = tops.find((top) => top.prompt)?.prompt ?? "";
  const [{ time }, { length }] = [tops[0], withoutWaits(tops)];
  return { id, link, name, status, prompt, time, length, usage: totalUsage(tops) };
}

function runRow({ id, link, name, status, prompt, time, length, usage }) {
  return h(
    "a.row",
    { href: `./${link}` },
    h("span", statusBadge(status)),
    h("span.clip", h("b", name), h("span.muted", prompt)),
    h("code.clip.muted.wide", { title: id }, id),
    h("span.clip.muted.wide", date(time)),
    h("span.number", duration(length)),
    h("span.number.wide", compact(tokensOf(usage))),
    h("span.number.wide", dollars(usage.cost_usd)),
  );
}

/** A sum over the runs that know their amount, which says how many do not. */
function totalFigure(label, amounts, format) {
  const known = amounts.filter(Number.isFinite);
  const unknown = amounts.length - known.length;
  const sum = known.length ? sumIfKnown(known) : null;
  return figure(label, format(sum), unknown && `unknown for ${plural(unknown, "run")}`);
}

const entries = Map.groupBy(readEntries(byId("data").textContent), (entry) => entry.run_id);
const runs = [...entries.values()].map(summarise).sort((a, b) => b.time - a.time);
const byStatus = [["all", runs], ...Map.groupBy(runs, (run) => run.status)];
const rows = new Rows(byId("runs"), 40, runRow, "No run matches.");
const search = byId("search");
let chosen = runs;

function showRuns() {
  const query = search.value.trim().toLowerCase();
  const matches = (run) => `${run.name}\n${run.prompt}\n${run.id}`.toLowerCase().includes(query);
  const shown = chosen.filter(matches);
  rows.show(shown);
  byId("totals").replaceChildren(
    figure("Runs", count(shown.length)),
    totalFigure("Time", shown.map((run) => run.length), duration),
    totalFigure("Tokens", shown.map((run) => tokensOf(run.usage)), count),
    totalFigure("Cost", shown.map((run) => run.usage.cost_usd), dollars),
  );
}

const labels = byStatus.map(([status, some]) => `${capitalized(status)} ${count(some.length)}`);
const filters = choices(labels, 0, (at) => {
  chosen = byStatus[at][1];
  showRuns();
});
document.title = "All runs · Thena report";
setUpTheme(byId("theme"));
byId("filters").append(...filters);
search.before(icon("search"));
search.oninput = showRuns;
onKeys(document, { "/": () => search.select() });
