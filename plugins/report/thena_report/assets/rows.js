// A scrolling list that has elements only for the rows in sight.

class Rows {
  static MARGIN = 12;
  items = [];
  #drawn = new Map();

  constructor(viewport, height, draw, whenEmpty) {
    Object.assign(this, { viewport, height, draw, whenEmpty });
    this.canvas = viewport.appendChild(h("div", { role: "none" }));
    viewport.addEventListener("scroll", () => this.#fill());
    new ResizeObserver(() => this.#fill()).observe(viewport);
  }

  show(items) {
    this.items = items;
    this.#drawn.clear();
    this.canvas.replaceChildren(items.length ? "" : h("p.empty", this.whenEmpty));
    this.canvas.style.height = `${items.length * this.height}px`;
    this.#fill();
  }

  reveal(at) {
    const { scrollTop, clientHeight } = this.viewport;
    const top = at * this.height;
    const far = top < scrollTop - this.height || top > scrollTop + clientHeight + this.height;
    this.viewport.scrollTop = far
      ? top - clientHeight / 2
      : Math.min(top, Math.max(scrollTop, top + this.height - clientHeight));
    this.#fill();
  }

  get perPage() {
    return Math.max(1, Math.floor(this.viewport.clientHeight / this.height));
  }

  // Rows that stay in sight keep their elements, and so their focus.
  #fill() {
    const top = Math.floor(this.viewport.scrollTop / this.height);
    const first = Math.max(0, top - Rows.MARGIN);
    const end = Math.min(this.items.length, top + this.perPage + Rows.MARGIN);
    for (const [at, row] of this.#drawn) {
      if (at >= first && at < end) continue;
      row.remove();
      this.#drawn.delete(at);
    }
    for (let at = end - 1; at >= first; at--) {
      if (this.#drawn.has(at)) continue;
      const row = this.draw(this.items[at]);
      Object.assign(row.style, { top: `${at * this.height}px`, height: `${this.height}px` });
      this.canvas.insertBefore(row, this.#drawn.get(at + 1) ?? null);
      this.#drawn.set(at, row);
    }
  }
}
