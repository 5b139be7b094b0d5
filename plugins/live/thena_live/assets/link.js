// The connection to the server, which mends itself. Each new one is sent everything again.

const RETRY_MS = 1000;
const SILENCE_MS = 10000;

/** `onState` gets "live", "ended" (the app closed), "lost" or "refused" (the token is old). */
function connect(onUpdate, onState, state = "lost") {
  const socket = new WebSocket(`ws://${location.host}/updates${location.search}`);
  let watchdog = setTimeout(retry, SILENCE_MS);

  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(retry, SILENCE_MS);
    const update = parseExactly(data);
    onUpdate(update);
    onState((state = update.last ? "ended" : "live"));
    socket.send("next");
  };
  socket.onclose = retry;

  async function retry() {
    clearTimeout(watchdog);
    socket.onmessage = socket.onclose = null;
    socket.close();
    onState(state === "live" ? (state = "lost") : state);
    // A socket does not say why it failed, and browsers hold back one that fails often.
    for (let answer; !answer?.ok; ) {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      const options = { method: "HEAD", signal: AbortSignal.timeout(SILENCE_MS) };
      answer = await fetch(location.href, options).catch(() => null);
      if (answer?.status === 403) onState((state = "refused"));
    }
    connect(onUpdate, onState, state);
  }
}
