// The words on the boxes. Only those in sight have elements, which is also what a screen reader gets.

ICONS.running = "M8 2.5A5.5 5.5 0 1 1 2.5 8";
ICONS.round = ICONS.loop;

// So many new elements fit in one frame. The rest follow in the next.
const LABELS_PER_FRAME = 12;
const MOST_SPINNERS = 6;

const headOf = ({ x, y, width, height }, open) => ({ x, y, width, height: open ? HEADER : height });

class Labels {
  #drawn = new Map();

  constructor(element) {
    this.element = element;
  }

  /** Tells whether some are still to be made. */
  show(boxes, { x, y, scale }, selected, now) {
    this.element.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    const wanted = new Set(boxes);
    for (const [box, label] of this.#drawn) {
      if (wanted.has(box)) continue;
      label.element.remove();
      this.#drawn.delete(box);
    }
    let [room, spinners] = [LABELS_PER_FRAME, 0];
    for (const box of wanted) {
      const { node, open } = box;
      const label = this.#drawn.get(box) ?? this.#add(box);
      // A round's node is made anew for each layout, and others only when they change.
      const source = node.kind === "round" ? `${node.status} ${node.duration}` : node;
      const inside = open ? -1 : node.children.length;
      if ((label.source !== source || label.inside !== inside) && room-- > 0) {
        Object.assign(label, { source, inside, clock: fill(label.element, box), time: null });
      }
      this.#refresh(label, box, box === selected, now);
      spinners += node.status === "running" && !open;
    }
    this.element.classList.toggle("few", spinners <= MOST_SPINNERS);
    return room < 0;
  }

  #add(box) {
    const attributes = { id: `node-${box.key}`, role: "treeitem", "aria-level": box.depth };
    const label = { element: this.element.appendChild(h(".label", attributes)) };
    this.#drawn.set(box, label);
    return label;
  }

  /** Touches the element only where it differs. */
  #refresh(label, { at, open, node }, selected, now) {
    const { x, y, width, height } = headOf(at, open);
    const place = `${x} ${y} ${width} ${height}`;
    if (label.place !== place) {
      const style = { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` };
      Object.assign(label.element.style, style);
    }
    if (label.selected !== selected) label.element.ariaSelected = selected;
    const running = node.status === "running";
    const time = running ? `${Math.floor(elapsed(node, now))}` : "";
    if (label.clock && label.time !== time) {
      label.clock.textContent = running && time === "0" ? "" : duration(running ? +time : node.duration);
    }
    Object.assign(label, { place, selected, time });
  }
}

/** Writes a box's words into its element, and returns the part that shows its time. */
function fill(element, { node, open }) {
  const { kind, name, status, usage, children } = node;
  const plain = status === "done" || status === "running";
  const state = h(`span.state.${status}`, icon(status), !plain && capitalized(status));
  const clock = h("span.number");
  const tokens = usage?.chat_calls > 0 && tokensOf(usage);
  const spent = tokens && h("span.number", `${compact(tokens)} tok`);
  const twisty = children.length > 0 && h("span.twisty", icon("chevron"));
  const fan = kind === "parallel" && children.length > 0 && plural(children.length, "branch", "branches");
  const inside = children.length > 0 && !open && plural(children.length, "step");
  const waiting = kind === "chat" && status === "running" && "Waiting for the reply";
  const hint = h("span.hint.clip", fan || hintFor(node) || inside || waiting);
  const start = [twisty, icon(kind), h("b.clip", name), badgesOf(node)];
  element.replaceChildren(
    ...(open
      ? [h("div", start, hint, clock, state)]
      : [h("div", start, h("span.hint"), plain && clock, state), h("div", hint, spent, !plain && clock)]),
  );
  element.className = `label ${kind}`;
  element.title = name;
  element.ariaLabel = `${kind} ${name}, ${status}`;
  element.ariaExpanded = children.length ? open : null;
  return clock;
}
