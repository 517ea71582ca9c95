// Draws a directed graph in columns, from left to right. It may have cycles.

import { h, svg } from "./dom.js";

/** @typedef {{title: string, note: string, tone: string, hint?: string, href?: string}} Box */
/** @typedef {{from: number, to: number, label?: string, tone?: string}} Arrow */
/** @typedef {{x: number, y: number}} Point */

const [WIDTH, HEIGHT, ROW, MARGIN] = [168, 46, 66, 12];
/** Room under the boxes for the arrows that lead back. */
const LOOP = 44;
const LETTERS = 17;
/** A drawing up to this wide shrinks to fit a desk's screen. A wider one scrolls. */
const WIDEST_FIT = 1500;

/** @type {(boxes: Box[], arrows: Arrow[], label: string) => HTMLElement} */
export function graph(boxes, arrows, label) {
  const column = WIDTH + (arrows.some((arrow) => arrow.label) ? 130 : 44);
  const points = arrange(boxes.length, arrows).map(({ x, y }) => ({ x: MARGIN + x * column, y: MARGIN + y * ROW }));
  const loops = arrows.filter(({ from, to }) => points[to].x <= points[from].x);
  const lows = loops.map(({ from, to }) => Math.max(points[from].y, points[to].y) + LOOP);
  const width = Math.max(...points.map(({ x }) => x)) + WIDTH + MARGIN;
  const height = Math.max(...points.map(({ y }) => y), ...lows) + HEIGHT + MARGIN;
  const kind = width <= WIDEST_FIT ? "graph fits" : "graph";
  const drawing = svg("svg", { class: kind, width, height, viewBox: `0 0 ${width} ${height}` },
    arrows.map((arrow) => drawArrow(arrow, points[arrow.from], points[arrow.to])),
    boxes.map((box, index) => drawBox(box, points[index])),
  );
  return h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, drawing);
}

/**
 * A box's column is the longest way to it that closes no cycle. Parts that are not connected get rows of their own.
 * @type {(size: number, arrows: Arrow[]) => Point[]}
 */
function arrange(size, arrows) {
  const indexes = [...Array(size).keys()];
  const targets = indexes.map((index) => arrows.filter(({ from }) => from === index).map(({ to }) => to));
  const sources = indexes.map((index) => arrows.filter(({ to }) => to === index).map(({ from }) => from));
  const points = indexes.map(() => ({ x: 0, y: 0 }));
  const placed = new Set();
  /**
   * Those that nothing leads to are walked first. The last of them to be walked ends up on top.
   * @type {(index: number) => number}
   */
  const rank = (index) => (sources[index].length ? index : -1 - index);
  let top = 0;
  for (const first of indexes) {
    if (placed.has(first)) continue;
    const part = new Set([first]);
    for (const index of part) for (const other of [...targets[index], ...sources[index]]) part.add(other);
    const order = forwardOrder([...part].sort((a, b) => rank(a) - rank(b)), targets);
    /** @type {number[]} */
    const nextRow = [];
    for (const index of order) {
      const earlier = sources[index].filter((source) => placed.has(source)).map((source) => points[source]);
      const x = Math.max(-1, ...earlier.map((point) => point.x)) + 1;
      const y = Math.max(nextRow[x] ?? top, earlier.length ? Math.min(...earlier.map((point) => point.y)) : top);
      [points[index], nextRow[x]] = [{ x, y }, y + 1];
      placed.add(index);
    }
    const leadsBack = order.some((index) => targets[index].some((target) => points[target].x <= points[index].x));
    top = Math.max(...nextRow) + (leadsBack ? LOOP / ROW : 0);
  }
  return points;
}

/**
 * Each box comes before its targets, but for those that close a cycle.
 * @type {(starts: number[], targets: number[][]) => number[]}
 */
function forwardOrder(starts, targets) {
  const seen = new Set();
  /** @type {number[]} */
  const finished = [];
  /** @type {(index: number) => void} */
  const visit = (index) => {
    if (seen.has(index)) return;
    seen.add(index);
    targets[index].toReversed().forEach(visit);
    finished.push(index);
  };
  starts.forEach(visit);
  return finished.reverse();
}

/** @type {(box: Box, point: Point) => SVGElement} */
function drawBox({ title, note, tone, hint, href }, { x, y }) {
  const letters = [...title];
  return svg(href ? "a" : "g", { class: `box ${tone}`, href },
    svg("title", {}, hint ?? title),
    svg("rect", { x, y, width: WIDTH, height: HEIGHT, rx: 8 }),
    svg("text", { x: x + 12, y: y + 20 }, letters.length > LETTERS ? `${letters.slice(0, LETTERS - 1).join("")}…` : title),
    svg("text", { class: "note", x: x + 12, y: y + 36 }, note),
  );
}

/** @type {(arrow: Arrow, from: Point, to: Point) => SVGElement} */
function drawArrow({ label, tone = "quiet" }, from, to) {
  const { line, head, middle } = to.x > from.x ? across(from, to) : back(from, to);
  return svg("g", { class: `arrow ${tone}` },
    svg("path", { d: line }),
    svg("path", { class: "head", d: head }),
    label && svg("text", middle, label),
  );
}

/** @type {(from: Point, to: Point) => {line: string, head: string, middle: Point}} */
function across(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  const bend = Math.min(x2 - x1, 130) / 2;
  return {
    line: `M${x1} ${y1}C${x1 + bend} ${y1} ${x1 + bend} ${y2} ${x1 + 2 * bend - 6} ${y2}H${x2 - 6}`,
    head: `M${x2} ${y2}l-8 -4v8z`,
    middle: { x: x1 + bend, y: (y1 + y2) / 2 - 6 },
  };
}

/** @type {(from: Point, to: Point) => {line: string, head: string, middle: Point}} */
function back(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH / 2 - 14, from.y + HEIGHT, to.x + WIDTH / 2 + 14, to.y + HEIGHT];
  const low = Math.max(y1, y2) + LOOP;
  return {
    line: `M${x1} ${y1}C${x1} ${low} ${x2} ${low} ${x2} ${y2 + 6}`,
    head: `M${x2} ${y2}l-4 8h8z`,
    middle: { x: (x1 + x2) / 2, y: low + 4 },
  };
}
