// The graph of one run: when it is drawn, what is selected, and the keys.

const LABEL_SCALE = 0.45;
const MOST_GLIDING = 120;
const PAN_PIXELS = 120;

class Graph {
  run = null;
  /** The key of the selected box. */
  selected = null;
  #layout = new Layout();
  #arranged = null;
  #frame = 0;
  #lastDrawn = 0;
  #focus = null;
  #toReveal = false;
  #jump = true;

  constructor(element, { now, onSelect, onDraw }) {
    Object.assign(this, { element, now, onSelect, onDraw });
    const redraw = () => this.redraw();
    this.camera = new Camera(element, { onMove: redraw, onTap: (...tap) => this.#tap(...tap) });
    this.painter = new Painter(byId("canvas"), redraw);
    this.labels = new Labels(byId("labels"));
    const arrow = (x, y, move) => (event) =>
      event.shiftKey ? this.camera.pan(x * PAN_PIXELS, y * PAN_PIXELS) : this.run && move();
    onKeys(element, {
      ArrowDown: arrow(0, -1, () => this.#move(1)),
      ArrowUp: arrow(0, 1, () => this.#move(-1)),
      ArrowLeft: arrow(1, 0, () => this.#stepOut(this.#box)),
      ArrowRight: arrow(-1, 0, () => this.#stepIn(this.#box)),
      Home: () => this.#move(-Infinity),
      End: () => this.#move(Infinity),
    });
  }

  show(run) {
    if (run !== this.run) {
      [this.run, this.#layout, this.#arranged, this.#jump] = [run, new Layout(), null, true];
      this.camera.goal = { x: MARGIN, y: MARGIN, scale: 1 };
      this.camera.mode = "track";
    }
    if (run && this.#arranged !== run.version) this.#arrange();
    this.redraw();
  }

  get expanded() {
    return this.#layout.expandAll;
  }

  expandAll(expand) {
    Object.assign(this.#layout, { expandAll: expand, chosen: new Map() });
    if (this.run) this.#arrange();
  }

  /** Opens what hides a node, and selects it. */
  goTo(node) {
    for (let at = node; at?.above; at = this.run.nodes.get(at.above)) {
      this.#layout.chosen.set(at.above, true).set(roundKey(at.above, at.round), true);
    }
    this.#arrange();
    this.select(node.number);
  }

  select(key) {
    this.selected = key;
    this.#toReveal = key !== null;
    if (key === null) this.element.removeAttribute("aria-activedescendant");
    else this.element.setAttribute("aria-activedescendant", `node-${key}`);
    this.onSelect();
    this.redraw();
  }

  redraw() {
    this.#frame ||= requestAnimationFrame((time) => this.#draw(time));
  }

  get #box() {
    return this.#layout.byKey.get(this.selected);
  }

  #arrange() {
    linkTree(this.run);
    this.#layout.arrange(this.run.top);
    this.#arranged = this.run.version;
    const { boxes } = this.#layout;
    const cards = boxes.filter((box) => !box.open);
    const running = cards.filter((box) => box.node.status === "running");
    // In a wide fan the first, since chasing each newcomer would shake the view.
    const busiest = running.length > WIDEST_FAN ? running[0] : running.at(-1);
    this.#focus = busiest ?? (this.#jump && this.run.top.status !== "running" ? boxes[0] : cards.at(-1));
    this.redraw();
  }

  #draw(time) {
    const [{ camera }, { boxes }, selected] = [this, this.#layout, this.#box];
    this.#frame = 0;
    if (boxes.length && camera.mode !== "free") camera.frame(boxes[0], selected ?? this.#focus);
    if (selected && this.#toReveal && camera.mode === "free") camera.reveal(selected);
    const passed = Math.min(time - this.#lastDrawn, 50);
    const share = this.#jump || CALM.matches ? 1 : 1 - Math.exp(-passed / 70);
    [this.#lastDrawn, this.#toReveal, this.#jump] = [time, false, !boxes.length || !camera.width];

    let moving = glide(camera.at, camera.goal, share);
    const seen = boxes.filter((box) => camera.sees(box) || camera.sees(box.at));
    const gliding = new Set(seen.length <= MOST_GLIDING ? seen : []);
    for (const box of boxes) {
      const { at } = box;
      if (gliding.has(box)) moving = glide(at, box, share) || moving;
      else [at.x, at.y, at.width, at.height] = [box.x, box.y, box.width, box.height];
    }
    const far = camera.at.scale < LABEL_SCALE;
    this.painter.paint(seen, camera, selected, far);
    const labelled = far ? [] : seen.filter((box) => camera.sees(headOf(box.at, box.open)));
    if (selected) labelled.unshift(selected);
    if (this.labels.show(labelled, camera.at, selected, this.now()) || moving) this.redraw();
    this.onDraw();
  }

  #tap(x, y, target) {
    const under = ({ at, parent, open }) => {
      const area = parent ? at : headOf(at, open);
      return x >= area.x && x <= area.x + area.width && y >= area.y && y <= area.y + area.height;
    };
    const box = this.#layout.boxes.findLast(under);
    if (box && (target.closest(".twisty") || box.node.kind === "round")) return this.#toggle(box);
    if (box && !box.open && box.node.children.length) this.#toggle(box);
    this.select(box?.key ?? null);
  }

  #toggle(box) {
    this.#layout.chosen.set(box.key, !box.open);
    this.#arrange();
    this.#focus = box;
  }

  #stepOut(box) {
    if (box?.open) this.#toggle(box);
    else if (box?.parent) this.select(box.parent.key);
  }

  #stepIn(box) {
    if (!box || box.open) this.#move(1);
    else if (box.node.children.length) this.#toggle(box);
  }

  #move(by) {
    const { boxes } = this.#layout;
    const to = boxes[clamp(boxes.indexOf(this.#box) + by, 0, boxes.length - 1)];
    if (to) this.select(to.key);
  }
}
