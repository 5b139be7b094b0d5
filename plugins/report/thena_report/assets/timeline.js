// The tree as rows with bars on one time axis, with folding, filtering and keys.

class Timeline {
  selected = null;
  matches = null;
  #folded = new Set();
  #onPaths = null;

  constructor(element, axis, run, { onSelect, onOpen }) {
    Object.assign(this, { element, run, onSelect, onOpen });
    this.rows = new Rows(element, 28, (node) => this.#row(node), "Nothing matches.");
    this.#drawAxis(axis);
    this.#refresh();
    const [down, up] = [() => this.#move(1), () => this.#move(-1)];
    onKeys(element, {
      ArrowDown: down,
      ArrowUp: up,
      j: down,
      k: up,
      PageDown: () => this.#move(this.rows.perPage),
      PageUp: () => this.#move(-this.rows.perPage),
      End: () => this.#move(Infinity),
      Home: () => this.#move(-Infinity),
      ArrowLeft: () => this.#stepOut(this.selected),
      ArrowRight: () => this.#stepIn(this.selected),
      Enter: () => onOpen(true),
    });
  }

  select(node) {
    this.selected = node;
    for (let at = node.above; at; at = at.above) this.#folded.delete(at);
    this.#refresh();
    this.rows.reveal(this.rows.items.indexOf(node));
    this.element.setAttribute("aria-activedescendant", `node-${node.number}`);
    this.onSelect(node);
  }

  /** Shows only `matches` and the paths to them, or with `null` everything. */
  filter(matches) {
    this.matches = matches && new Set(matches);
    this.#onPaths = matches && new Set();
    for (const match of matches ?? []) {
      for (let at = match; at && !this.#onPaths.has(at); at = at.above) this.#onPaths.add(at);
    }
    this.foldAll(false);
  }

  foldAll(fold) {
    const depth = this.run.tops.length > 1 ? 0 : 1;
    this.#folded = new Set(fold ? this.run.nodes.filter((node) => node.depth >= depth) : []);
    this.#refresh();
  }

  #refresh() {
    let hiddenBelow = Infinity;
    const isShown = (node) => {
      if (node.depth > hiddenBelow) return false;
      hiddenBelow = this.#folded.has(node) ? node.depth : Infinity;
      return this.#onPaths?.has(node) ?? true;
    };
    this.rows.show(this.run.nodes.filter(isShown));
  }

  #isOpen(node) {
    return node.children.length > 0 && !this.#folded.has(node);
  }

  #toggle(node) {
    if (!this.#folded.delete(node)) this.#folded.add(node);
    this.select(node);
  }

  #stepOut(node) {
    if (this.#isOpen(node)) this.#toggle(node);
    else if (node.above) this.select(node.above);
  }

  #stepIn(node) {
    if (this.#isOpen(node)) this.#move(1);
    else if (node.children.length) this.#toggle(node);
  }

  #move(by) {
    const { items } = this.rows;
    const to = Math.max(0, Math.min(items.length - 1, items.indexOf(this.selected) + by));
    if (items.length) this.select(items[to]);
  }

  #share(seconds) {
    return `${Math.min(100, (100 * seconds) / (this.run.length || 1))}%`;
  }

  #drawAxis(axis) {
    const length = this.run.length || 1;
    const rough = length / 4.5;
    const unit = [3600, 60].find((seconds) => rough > seconds) ?? 1;
    const power = unit * 10 ** Math.floor(Math.log10(rough / unit));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= rough);
    this.element.parentElement.style.setProperty("--tick", this.#share(step));
    for (let time = 0; time < length * 0.85; time += step) {
      axis.appendChild(h("span", time ? duration(time) : "0")).style.left = this.#share(time);
    }
  }

  #row(node) {
    const branches = node.children.length > 0;
    const onclick = (event) => {
      if (branches && event.target.closest(".twisty")) return this.#toggle(node);
      this.select(node);
      this.onOpen(false);
    };
    const label = h(
      "span.label",
      h("span.indent"),
      h("span.twisty", branches && icon("chevron")),
      icon(node.kind),
      h("b.clip", node.name),
      node.status !== "done" && statusBadge(node.status),
      node.round && h("span.badge.neutral", `round ${asText(node.round)}`),
      badgesOf(node),
      h("span.hint.clip", hintFor(node)),
    );
    label.style.setProperty("--depth", node.depth);
    const row = h(
      `.row.${node.status === "failed" ? "failed" : node.kind}`,
      {
        id: `node-${node.number}`,
        role: "treeitem",
        "aria-level": node.depth + 1,
        "aria-selected": node === this.selected,
        "aria-expanded": branches ? this.#isOpen(node) : null,
        onclick,
      },
      label,
      h("span.number.tokens", node.usage?.chat_calls && compact(tokensOf(node.usage))),
      h("span.number", duration(node.duration)),
      this.#track(node),
    );
    row.classList.toggle("context", this.matches?.has(node) === false);
    return row;
  }

  #track(node) {
    const bar = h("span.bar");
    Object.assign(bar.style, { left: this.#share(node.start), width: this.#share(node.length) });
    const pins = retriesOf(node).map(({ time }) => {
      const pin = h("span.pin", { title: "Retry" });
      pin.style.left = this.#share(node.start + time - node.time);
      return pin;
    });
    return h("span.track", bar, pins);
  }
}
