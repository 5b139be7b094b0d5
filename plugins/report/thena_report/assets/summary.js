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

  const failures = figure("Errors", count(errors.length));
  failures.classList.toggle("failed", errors.length > 0);
  byId("totals").append(...usageFigures(length, usage), failures);
  byId("ending").append(endingView(last));
}

function usageFigures(seconds, usage) {
  const tokens = tokensOf(usage);
  const split = `${compact(usage.input_tokens)} in · ${compact(usage.output_tokens)} out`;
  return [
    figure("Time", duration(seconds)),
    figure("Tokens", count(tokens), tokens === null ? "not reported" : split),
    figure("Cost", dollars(usage.cost_usd), usage.cost_usd === null && "unknown"),
    figure("Model calls", count(usage.chat_calls)),
    figure("Tool calls", count(usage.tool_calls)),
  ];
}

/** Why a run ended early, or nothing. */
function endingView({ status, content }) {
  const why = asText(content.error ?? content.reason).slice(0, 1000);
  if (!why || why === status) return "";
  return h(`.callout.${status}`, h("strong", capitalized(status)), h("span.clip", { title: why }, why));
}
