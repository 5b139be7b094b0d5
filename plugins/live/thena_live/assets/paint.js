// The shapes of the graph, on a canvas, since there can be thousands in sight.

const TONES = { running: "accent", failed: "red", paused: "amber", stopped: "amber" };
const KIND_TONES = { agent: "violet", tool: "teal" };
// With no graphics card, round corners are most of a crowded frame's time.
const MOST_ROUNDED = 60;

class Painter {
  #colours = new Map();
  #crowded = false;

  constructor(canvas, onThemeChange) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d", { alpha: false });
    const forget = () => {
      this.#colours.clear();
      onThemeChange();
    };
    new MutationObserver(forget).observe(document.documentElement, { attributes: true });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", forget);
  }

  /** One of the look's colours, thinned with that of a card. Only CSS can work it out. */
  #colour(name, percent = 100) {
    const key = name + percent;
    if (!this.#colours.has(key)) {
      this.canvas.style.color = `color-mix(in srgb, var(--${name}) ${percent}%, var(--card))`;
      this.#colours.set(key, getComputedStyle(this.canvas).color);
    }
    return this.#colours.get(key);
  }

  /** `far` is when there are no labels, so that the shapes alone must tell the states apart. */
  paint(boxes, camera, selected, far) {
    const { canvas, pen } = this;
    const [{ x, y, scale }, ratio] = [camera.at, devicePixelRatio];
    const [width, height] = [camera.width, camera.height].map((side) => Math.round(side * ratio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.resetTransform();
    pen.fillStyle = this.#colour("card");
    pen.fillRect(0, 0, width, height);
    pen.setTransform(scale * ratio, 0, 0, scale * ratio, x * ratio, y * ratio);
    const thin = Math.max(1, 1 / scale);
    this.#crowded = boxes.length > MOST_ROUNDED;
    for (const box of boxes) {
      if (far) this.#block(box, thin);
      else if (box.parent || !box.open) this.#box(box, thin);
    }
    for (const box of scale > 0.25 ? boxes.filter((each) => each.open) : []) {
      pen.beginPath(); // Many small paths are filled sooner than one large one.
      this.#wires(box, camera);
      this.#stroke(this.#colour("faint"), 1.25 * thin);
    }
    if (selected) {
      this.#outline(selected.at, 3);
      this.#stroke(this.#colour("text"), 2 * thin);
    }
  }

  #outline({ x, y, width, height }, by = 0) {
    this.pen.beginPath();
    this.pen.roundRect(x - by, y - by, width + 2 * by, height + 2 * by, 8 + by);
  }

  #stroke(strokeStyle, lineWidth, dashes = []) {
    Object.assign(this.pen, { strokeStyle, lineWidth, lineJoin: "round" }).setLineDash(dashes);
    this.pen.stroke();
  }

  #box({ at, open, node }, thin) {
    const [state, kind] = [TONES[node.status], KIND_TONES[node.kind]];
    const dashes = node.kind === "round" || node.status === "cancelled" ? [4, 4] : [];
    if (open) {
      const fill = this.#colour(kind ?? "muted", node.kind === "round" ? 0 : kind ? 7 : 4);
      const line = state ? this.#colour(state, 60) : this.#colour(kind ?? "muted", 32);
      this.#shape(at, fill, line, thin, dashes);
    } else {
      const line = state ? this.#colour(state) : this.#colour("muted", 38);
      this.#shape(at, this.#colour(state ?? "card", 9), line, state ? 1.75 * thin : thin, dashes);
    }
  }

  #shape(at, fill, line, edge, dashes) {
    const [{ pen }, { x, y, width, height }] = [this, at];
    if (this.#crowded) {
      Object.assign(pen, { fillStyle: line }).fillRect(x, y, width, height);
      pen.fillStyle = fill;
      return pen.fillRect(x + edge, y + edge, width - 2 * edge, height - 2 * edge);
    }
    this.#outline(at);
    Object.assign(pen, { fillStyle: fill }).fill();
    this.#stroke(line, edge, dashes);
  }

  /** Done is pale, running is solid, and what ended otherwise is crossed out. */
  #block({ at: { x, y, width, height }, open, node: { status, kind } }, thin) {
    const { pen } = this;
    if (open) pen.fillStyle = this.#colour(KIND_TONES[kind] ?? "muted", kind in KIND_TONES ? 14 : 6);
    else if (status === "running") pen.fillStyle = this.#colour("accent");
    else pen.fillStyle = this.#colour(TONES[status] ?? "muted", 38);
    pen.fillRect(x, y, width, height);
    if (open || status === "done" || status === "running") return;
    const [middleX, middleY, arm] = [x + width / 2, y + height / 2, Math.max(14, 3 * thin)];
    pen.beginPath();
    for (const slope of [arm, -arm]) {
      pen.moveTo(middleX - arm, middleY - slope);
      pen.lineTo(middleX + arm, middleY + slope);
    }
    this.#stroke(this.#colour(TONES[status] ?? "muted"), 2 * thin);
  }

  #wires({ at, stages, across }, camera) {
    const { pen } = this;
    const middle = at.x + at.width / 2;
    // A block that wraps is wired as one thing.
    const ends = ({ boxes, wrapped, width, height }) =>
      wrapped || across ? [{ ...boxes[0].at, width, height }] : boxes.map((box) => box.at);
    stages.forEach((stage, number) => {
      if (!stage.offset) return;
      const [sources, targets] = [number ? ends(stages[number - 1]) : [], ends(stage)];
      const top = targets[0].y;
      if (across) {
        const y = top + HEADER / 2;
        pen.moveTo(sources[0].x + sources[0].width, y);
        return this.#arrow(targets[0].x - 1, y, 1, 0);
      }
      const from = sources[0]?.y ?? at.y;
      if (!camera.sees({ x: at.x, y: from, width: at.width, height: top - from })) return;
      const bus = top - (sources.length > 1 || targets.length > 1 ? FORK : STEP) / 2;
      const aside = (x) => Math.abs(x - middle) > 8;
      for (const { x, y, width, height } of sources) {
        pen.moveTo(x + width / 2, y + height);
        pen.arcTo(x + width / 2, bus, middle, bus, aside(x + width / 2) ? 6 : 0);
        pen.lineTo(middle, bus);
      }
      for (const { x, width } of targets) {
        pen.moveTo(middle, bus);
        pen.arcTo(x + width / 2, bus, x + width / 2, top, aside(x + width / 2) ? 6 : 0);
        this.#arrow(x + width / 2, top - 1, 0, 1);
      }
    });
  }

  /** A line to a point, and a head that faces along `(right, down)`. */
  #arrow(x, y, right, down) {
    const { pen } = this;
    pen.lineTo(x, y);
    pen.moveTo(x - 5 * right - 4 * down, y - 5 * down - 4 * right);
    pen.lineTo(x, y);
    pen.lineTo(x - 5 * right + 4 * down, y - 5 * down + 4 * right);
  }
}
