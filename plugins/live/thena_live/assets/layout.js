// From a run's tree to boxes and the wires between them. Time flows down, and what happens at
// once stands side by side. The steps of a workflow at the top flow to the right, as screens are wide.

const CARD = { width: 208, height: 48 };
const [HEADER, PADDING, BETWEEN, STEP, FORK] = [34, 10, 12, 20, 32];
const WIDEST_FAN = 6;
const OPEN_ROUNDS = 3;
// Few choices, so that a fan that is still growing seldom rearranges itself.
const COLUMNS = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48];

class Layout {
  /** Those that are not folded away, in reading order. */
  boxes = [];
  byKey = new Map();
  /** What the reader has opened or folded, by key. */
  chosen = new Map();
  expandAll = false;
  #earlier;

  arrange(top) {
    [this.#earlier, this.byKey, this.boxes] = [this.byKey, new Map(), []];
    this.#place(this.#measure(top, null, true), 0, 0);
    this.#earlier = null;
  }

  /** A box outlives a layout, so that `at`, where it is drawn, can glide to its new place. */
  #measure(node, parent, usuallyOpen) {
    const key = node.number;
    const box = this.#earlier.get(key) ?? { key };
    const open = node.children.length > 0 && (this.chosen.get(key) ?? (usuallyOpen || this.expandAll));
    Object.assign(box, CARD, { node, parent, open, stages: [], depth: (parent?.depth ?? 0) + 1 });
    this.byKey.set(key, box);
    this.boxes.push(box);
    if (!open) return box;

    box.across = !parent && node.kind === "workflow";
    const stages = runsOf(node.kind === "loop" ? inRounds(node) : node.children, "stage");
    box.stages = stages.map((nodes, at) => {
      const recent = nodes[0].kind !== "round" || at >= stages.length - OPEN_ROUNDS;
      const narrow = nodes.length <= WIDEST_FAN;
      return grid(nodes.map((child) => this.#measure(child, box, recent && narrow)), this.expandAll);
    });
    let [length, breadth] = [0, 0];
    box.stages.forEach((stage, at) => {
      const forks = stage.boxes.length > 1 || box.stages[at - 1]?.boxes.length > 1;
      if (at) length += forks || box.across ? FORK : STEP;
      else if (node.kind === "parallel" && forks && !stage.wrapped) length += FORK / 2 + 4;
      stage.offset = length;
      length += box.across ? stage.width : stage.height;
      breadth = Math.max(breadth, box.across ? stage.height : stage.width);
    });
    box.width = (box.across ? length : breadth) + 2 * PADDING;
    box.height = (box.across ? breadth : length) + HEADER + PADDING;
    return box;
  }

  #place(box, x, y) {
    Object.assign(box, { x, y });
    box.at ??= { x, y, width: box.width, height: box.height };
    for (const stage of box.stages) {
      const left = x + (box.across ? PADDING + stage.offset : (box.width - stage.width) / 2);
      const top = y + HEADER + (box.across ? 0 : stage.offset);
      for (const child of stage.boxes) this.#place(child, left + child.left, top + child.top);
    }
  }
}

/** Boxes side by side. Too many for one row wrap, to a width that can be read or else a screen's shape. */
function grid(boxes, anyWidth) {
  const wrapped = boxes.length > WIDEST_FAN;
  let limit = Infinity;
  if (wrapped) {
    const area = boxes.reduce((sum, box) => sum + (box.width + BETWEEN) * (box.height + BETWEEN), 0);
    const shapely = Math.sqrt(area * 1.6) / (CARD.width + BETWEEN);
    const wanted = anyWidth ? shapely : Math.min(shapely, WIDEST_FAN);
    limit = (COLUMNS.find((columns) => columns >= wanted) ?? wanted) * (CARD.width + BETWEEN);
  }
  let [left, top, width, height] = [0, 0, 0, 0];
  for (const box of boxes) {
    if (left && left + box.width > limit) [left, top] = [0, height + BETWEEN];
    Object.assign(box, { left, top });
    width = Math.max(width, left + box.width);
    height = Math.max(height, top + box.height);
    left += box.width + BETWEEN;
  }
  return { boxes, width, height, wrapped };
}

/** Neighbours with the same `field`, grouped. */
function runsOf(nodes, field) {
  const groups = [];
  nodes.forEach((node, at) => {
    if (at && node[field] === nodes[at - 1][field]) groups.at(-1).push(node);
    else groups.push([node]);
  });
  return groups;
}

const roundKey = (loop, round) => `${loop}.${asText(round)}`;

/** A loop's children, with those of each round inside a node that stands for it. */
function inRounds(loop) {
  return runsOf(loop.children, "round").flatMap((children) => {
    const [first, last] = [children[0], children.at(-1)];
    if (first.round == null) return children;
    const number = roundKey(loop.number, first.round);
    return {
      kind: "round",
      name: `Round ${asText(first.round)}`,
      number,
      stage: number,
      children,
      status: last.status,
      time: first.time,
      duration: endOf(last) - first.time,
      usage: totalUsage(children),
      content: {},
      notes: [],
    };
  });
}
