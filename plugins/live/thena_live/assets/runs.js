// The page's copy of the runs. A node is as the report has it, with its place in the graph.

class Runs {
  all = new Map();
  forgotten = 0;
  #store = null;
  #clock = { time: 0, at: 0 };

  /** `shown` stays, even if the server has forgotten it. Tells whether the server is a new one. */
  apply({ store, now, kept, forgotten, runs }, shown) {
    const restarted = this.#store !== null && this.#store !== store;
    if (restarted) this.all.clear();
    this.#store = store;
    this.#clock = { time: now, at: performance.now() };
    this.forgotten = forgotten;
    runs.forEach((changes) => this.#change(changes));
    const keys = new Set(kept);
    for (const run of this.all.values()) {
      run.forgotten = !keys.has(run.key);
      if (!run.forgotten) run.seen = now;
      else if (run !== shown) this.all.delete(run.key);
    }
    return restarted;
  }

  #change({ key, id, fresh, usage, dropped, nodes, gone }) {
    if (!this.all.has(key)) this.all.set(key, { key, id, nodes: new Map(), version: 0 });
    const run = this.all.get(key);
    if (fresh) run.nodes.clear();
    for (const number of gone) run.nodes.delete(number);
    for (const node of nodes) run.nodes.set(node.number, node);
    Object.assign(run, { usage, dropped, top: run.nodes.get(1), version: run.version + 1 });
  }

  get newestFirst() {
    return [...this.all.values()].sort((a, b) => b.key - a.key);
  }

  /** The server's time, which stands still for a run that nothing more is heard of. */
  timeIn(run, connected) {
    if (run.forgotten || !connected) return run.seen;
    return this.#clock.time + (performance.now() - this.#clock.at) / 1000;
  }
}

const elapsed = (node, now) =>
  node.status === "running" ? Math.max(0, now - node.time) : node.duration;

/** Gives each node its `children`. One whose parent was dropped hangs from the top. */
function linkTree(run) {
  for (const node of run.nodes.values()) {
    node.children = [];
    if (node !== run.top) (run.nodes.get(node.above) ?? run.top).children.push(node);
  }
}

function linkPromptsOf(run) {
  const prompts = [...run.nodes.values()].flatMap((node) => node.prompts);
  linkPrompts([{ prompts: prompts.sort((a, b) => a.time - b.time) }]);
}
