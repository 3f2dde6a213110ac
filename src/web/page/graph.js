// The models from left to right, each after those that it reads.

import { linkTo } from "./address.js";
import { svg } from "./dom.js";

const SIGNS = { ok: "✓", running: "▶", stale: "!", failed: "✕", blocked: "‖", unreachable: "?", dropped: "–", mixed: "≠", new: "○" };
const [HEIGHT, STEP, GAP] = [24, 34, 70];
const SWEEPS = 12;

// A box is as wide as its name, since long names often differ only in a part that a cut would hide.
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "600 12px system-ui, sans-serif" });

// The given names, with all above and below them. `models` come in the order in which they run.
export function lineage(models, names) {
  const [above, below] = [new Set(names), new Set(names)];
  for (const { model, parents } of models) if (parents.some((p) => below.has(p))) below.add(model);
  for (const { model, parents } of models.toReversed()) {
    if (above.has(model)) parents.forEach((parent) => above.add(parent));
  }
  return new Set([...above, ...below]);
}

// Each node takes the free row that is nearest to those of its neighbours on one side.
function settle(column, side, rows) {
  const wish = (node) => node[side].reduce((sum, other) => sum + other.row, 0) / node[side].length;
  column.forEach((node) => (node.wish = node[side].length > 0 ? wish(node) : node.row));
  column.sort((a, b) => a.wish - b.wish).forEach((node, i) => {
    const least = i === 0 ? 0 : column[i - 1].row + 1;
    node.row = Math.max(least, Math.min(Math.round(node.wish), rows - column.length + i));
  });
}

function place(models) {
  const nodes = new Map();
  const columns = [];
  for (const model of models) {
    const parents = model.parents.map((name) => nodes.get(name)).filter(Boolean);
    const column = Math.max(-1, ...parents.map((parent) => parent.column)) + 1;
    const node = { model, parents, children: [], column, row: (columns[column] ??= []).length };
    parents.forEach((parent) => parent.children.push(node));
    nodes.set(model.model, node);
    columns[column].push(node);
  }
  const rows = Math.max(...columns.map((column) => column.length));
  // Going back and forth untangles the edges.
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    if (sweep > 0) columns.toReversed().forEach((column) => settle(column, "children", rows));
    columns.forEach((column) => settle(column, "parents", rows));
  }
  let x = 2;
  for (const column of columns) {
    const width = 34 + Math.ceil(Math.max(...column.map((node) => ruler.measureText(node.model.model).width)));
    column.forEach((node) => Object.assign(node, { x, width, y: 2 + node.row * STEP }));
    x += width + GAP;
  }
  return { nodes: [...nodes.values()], width: x - GAP + 2, height: rows * STEP };
}

// One that passes a column runs between two rows, since behind a node it would seem to end there.
function edge(from, to) {
  const [x, y, toY] = [from.x + from.width, from.y + HEIGHT / 2, to.y + HEIGHT / 2];
  const bend = (left, start, end) =>
    `C${left + GAP / 2},${start} ${left + GAP / 2},${end} ${left + GAP},${end}`;
  const lane = y + ((toY < y ? -1 : 1) * STEP) / 2;
  const d = to.column === from.column + 1
    ? `M${x},${y} ${bend(x, y, toY)}`
    : `M${x},${y} ${bend(x, y, lane)} H${to.x - GAP} ${bend(to.x - GAP, lane, toY)}`;
  return svg("path", { class: "edge", d, "data-from": from.model.model, "data-to": to.model.model });
}

function box({ model: { model, state, states, kind }, x, y, width }, style) {
  return svg("a", { class: `node ${state} ${style}`, href: linkTo(model), "data-model": model, "data-key": model },
    svg("title", {}, `${model}: ${states.join(", ")} (${kind})`),
    svg("rect", { x, y, width, height: HEIGHT, rx: 5 }),
    svg("text", { class: "sign", x: x + 13, y: y + 16, "text-anchor": "middle" }, SIGNS[state]),
    svg("text", { x: x + 25, y: y + 16 }, model));
}

export function graph(models, styleOf) {
  const { nodes, width, height } = place(models);
  return svg("svg", { width, height, class: nodes.length > 40 ? "graph dense" : "graph" },
    nodes.map((node) => node.parents.map((parent) => edge(parent, node))),
    nodes.map((node) => box(node, styleOf(node.model.model))));
}

// Brings out all that lies above and below a model, or else nothing.
export function trace(models, name) {
  const traced = lineage(models, name == null ? [] : [name]);
  document.querySelector(".graph")?.classList.toggle("tracing", name != null);
  for (const part of document.querySelectorAll(".node, .edge")) {
    const { model, from = model, to = model } = part.dataset;
    part.classList.toggle("traced", traced.has(from) && traced.has(to));
  }
}
