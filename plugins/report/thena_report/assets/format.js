// Numbers and times as a reader wants them. What is unknown is a dash, never zero.

const UNKNOWN = "–";
const WHOLE = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const capitalized = (word) => word[0].toUpperCase() + word.slice(1);
const count = (number) => (Number.isFinite(number) ? WHOLE.format(number) : UNKNOWN);
const compact = (number) => (Number.isFinite(number) ? COMPACT.format(number) : UNKNOWN);
const date = (time) => DATE.format(time * 1000);
const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

function duration(seconds) {
  if (!Number.isFinite(seconds)) return UNKNOWN;
  if (seconds < 0.01) return `${+(seconds * 1000).toFixed(2)} ms`;
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${+seconds.toPrecision(3)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
}

function dollars(amount) {
  if (!Number.isFinite(amount)) return UNKNOWN;
  if (amount > 0 && amount < 0.0001) return "<$0.0001";
  return `$${amount.toFixed(amount === 0 || amount >= 1 ? 2 : 4)}`;
}

const sumIfKnown = (amounts) =>
  amounts.every(Number.isFinite) ? amounts.reduce((sum, each) => sum + each, 0) : null;

const tokensOf = (usage) => sumIfKnown([usage?.input_tokens, usage?.output_tokens]);

/** Like `JSON.parse`, but an id of 19 digits is not rounded where the browser can help it. */
function parseExactly(text) {
  if (!JSON.rawJSON || !/[:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER
      ? JSON.rawJSON(source)
      : value,
  );
}

const isRecord = (value) =>
  value !== null && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON?.(value);

const asText = (value, indent) =>
  typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "");
