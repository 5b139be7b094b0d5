// The top of a run's page: its name, its totals, and why it ended early.

function showSummary({ id, tops, errors, length, usage }) {
  const last = lastToEnd(tops);
  document.title = `${last.name}: ${last.status} · Thena report`;
  const title = [
    h("h1.clip", last.name),
    statusBadge(last.status),
    tops.length > 1 && h("span.badge.neutral", plural(tops.length, "part")),
    h("time.muted", date(tops[0].time)),
    h("code.clip", { title: id }, id),
  ];
  byId("title").append(...title.filter(Boolean));

  const tokens = tokensOf(usage);
  const split = `${compact(usage.input_tokens)} in · ${compact(usage.output_tokens)} out`;
  const failures = figure("Errors", count(errors.length));
  failures.classList.toggle("failed", errors.length > 0);
  byId("totals").append(
    figure("Time", duration(length)),
    figure("Tokens", count(tokens), tokens === null ? "not reported" : split),
    figure("Cost", dollars(usage.cost_usd), usage.cost_usd === null && "unknown"),
    figure("Model calls", count(usage.chat_calls)),
    figure("Tool calls", count(usage.tool_calls)),
    failures,
  );

  const why = asText(last.content.error ?? last.content.reason).slice(0, 1000);
  if (why && why !== last.status) {
    const words = [h("strong", capitalized(last.status)), h("span.clip", { title: why }, why)];
    byId("ending").append(h(`.callout.${last.status}`, words));
  }
}
