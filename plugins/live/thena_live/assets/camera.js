// Which part of the graph is in sight, and the mouse, wheel and fingers that change it.

const MARGIN = 20;
const READABLE_SCALE = 0.7;
const [LEAST_SCALE, MOST_SCALE] = [0.002, 2.5];
const CALM = matchMedia("(prefers-reduced-motion: reduce)");

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** Moves `at` a `share` of the way to `goal`, and tells whether it has further to go. */
function glide(at, goal, share) {
  let moving = false;
  for (const key in at) {
    const rest = goal[key] - at[key];
    const far = share < 1 && Math.abs(rest) > (key === "scale" ? at.scale / 2000 : 0.5);
    at[key] = far ? at[key] + rest * share : goal[key];
    moving ||= far;
  }
  return moving;
}

class Camera {
  /** A point of the graph is drawn at `point * scale + (x, y)`. */
  at = { x: 0, y: 0, scale: 1 };
  goal = { ...this.at };
  /** "track" keeps what runs in sight, "fit" all of the graph, and "free" is the reader's. */
  mode = "track";
  width = 0;
  height = 0;

  constructor(element, { onMove, onTap }) {
    this.onMove = onMove;
    new ResizeObserver(([{ contentRect }]) => {
      [this.width, this.height] = [contentRect.width, contentRect.height];
      onMove();
    }).observe(element);
    const local = ({ clientX, clientY }) => {
      const { left, top } = element.getBoundingClientRect();
      return { x: clientX - left, y: clientY - top };
    };
    this.#listenToPointers(element, local, onTap);
    const onWheel = (event) => {
      event.preventDefault();
      const pixels = event.deltaMode ? 30 : 1;
      const rate = event.ctrlKey ? 0.01 : 0.002; // A pinch on a trackpad comes with Ctrl.
      this.zoom(Math.exp(clamp(-event.deltaY * pixels * rate, -0.4, 0.4)), local(event));
      this.pan(-event.deltaX * pixels, 0);
    };
    element.addEventListener("wheel", onWheel, { passive: false });
  }

  #listenToPointers(element, local, onTap) {
    const pointers = new Map();
    let pressed = null; // Until the press turns out to be a drag.
    element.onpointerdown = (event) => {
      if (event.button) return;
      pointers.set(event.pointerId, local(event));
      pressed = pointers.size === 1 ? event.target : null;
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => {
      const [from, to] = [pointers.get(event.pointerId), local(event)];
      const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
      if (!from || (pressed && apart(from, to) < 4)) return;
      pressed = null;
      pointers.set(event.pointerId, to);
      const other = [...pointers.values()].find((point) => point !== to);
      if (other) this.zoom(apart(to, other) / (apart(from, other) || 1), other);
      else this.pan(to.x - from.x, to.y - from.y);
      Object.assign(this.at, this.goal);
    };
    element.onpointerup = element.onpointercancel = (event) => {
      if (!pointers.delete(event.pointerId) || !pressed || event.type !== "pointerup") return;
      const [{ x, y }, { at }] = [local(event), this];
      onTap((x - at.x) / at.scale, (y - at.y) / at.scale, pressed);
    };
  }

  setMode(mode) {
    this.mode = mode;
    this.onMove();
  }

  pan(x, y) {
    this.goal.x += x;
    this.goal.y += y;
    this.setMode("free");
  }

  zoom(factor, { x, y } = { x: this.width / 2, y: this.height / 2 }) {
    const { goal } = this;
    const scale = clamp(goal.scale * factor, LEAST_SCALE, MOST_SCALE);
    const by = scale / goal.scale;
    this.goal = { x: x - (x - goal.x) * by, y: y - (y - goal.y) * by, scale };
    this.setMode("free");
  }

  /** Aims at the `whole` graph. If that is too small to read, tracking keeps to `focus`. */
  frame(whole, focus) {
    const room = (side) => Math.max(1, this[side] - 2 * MARGIN) / whole[side];
    const fitting = clamp(Math.min(room("width"), room("height")), LEAST_SCALE, 1.1);
    const fits = this.mode === "fit" || fitting >= READABLE_SCALE;
    const scale = fits ? fitting : clamp(room("width"), READABLE_SCALE, 1);
    const along = (axis, side) => {
      const spare = this[side] - whole[side] * scale;
      if (spare >= 2 * MARGIN - 1) return spare / 2;
      return clamp(this.goal[axis], spare - MARGIN, MARGIN);
    };
    this.goal = { x: along("x", "width"), y: along("y", "height"), scale };
    // With what lies just below, where the next steps will come.
    const below = Math.min(this.height / 2 / scale, whole.height - focus.y);
    if (!fits) this.reveal({ ...focus, height: Math.max(focus.height, below) });
  }

  /** Moves as little as brings the box into sight or, if it is too large, its corner. */
  reveal(box) {
    const { goal } = this;
    for (const [axis, side] of [["x", "width"], ["y", "height"]]) {
      const start = box[axis] * goal.scale;
      const most = this[side] - MARGIN - start - box[side] * goal.scale;
      goal[axis] = clamp(goal[axis], MARGIN - start, most);
    }
  }

  /** Whether any of a rectangle of the graph is in sight. */
  sees({ x, y, width, height }) {
    const { at } = this;
    const [left, top] = [x * at.scale + at.x, y * at.scale + at.y];
    const before = left + width * at.scale < 0 || top + height * at.scale < 0;
    return !before && left < this.width && top < this.height;
  }
}
