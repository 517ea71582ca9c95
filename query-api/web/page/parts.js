// The pieces that views are made of.

import { h, svg, valueOf } from "./dom.js";
import { date, number, relative } from "./format.js";
import { address, amend, amended } from "./route.js";

/** @import { Child } from "./dom.js" */

export const PAGE_INFO = "pageInfo { hasNextPage hasPreviousPage startCursor endCursor }";

const TONES = {
  good: ["active", "running", "up", "held", "assigned", "successful", "done", "healthy"],
  busy: ["activating", "deactivating", "pending", "preparing", "creating", "cleaning", "destroying", "waiting"],
  warn: ["blocked", "stalled", "queued", "parked", "draining", "revoking", "ineligible", "disabled", "removing"],
  bad: ["failed", "lost", "down", "deadlock", "degraded", "quarantined", "unhealthy", "dependency", "cycle"],
};

/** @type {Record<string, string>} */
const SECTIONS = { job: "jobs", pool: "pools", node: "nodes" };

/** @type {(state: string) => string} */
export const tone = (state) => Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? "quiet";

/** @type {(state: string) => HTMLElement} */
export const badge = (state) => h("span", { class: `badge ${tone(state)}` }, state);

/** @type {(...children: Child[]) => HTMLElement} */
export const muted = (...children) => h("span", { class: "muted" }, ...children);

/**
 * A sentence from the server, in which backticks enclose commands.
 * @type {(text: string) => (HTMLElement | string)[]}
 */
export const prose = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => h("p", { class: "empty" }, prose(text));

/** @type {(kind: string, name: string) => string} */
export const addressOf = (kind, name) => address(SECTIONS[kind] ?? "why", name);

/** @type {(kind: string, name: string) => HTMLElement} */
export const link = (kind, name) => h("a", { class: "name", href: addressOf(kind, name), title: name }, name);

/** @type {(time: number, now: number) => HTMLElement} */
export const when = (time, now) => h("time", { title: date(time) }, relative(time, now));

/** @type {(title: Child, ...beside: Child[]) => HTMLElement} */
export const heading = (title, ...beside) => h("div", { class: "heading" }, h("h1", {}, title), ...beside);

/** @type {(title: string, aside: Child, ...children: Child[]) => HTMLElement} */
export function card(title, aside, ...children) {
  return h("section", { class: "card", "data-key": title }, h("header", {}, h("h2", {}, title), aside), ...children);
}

/** @type {(entries: [string, Child][]) => HTMLElement} */
export function facts(entries) {
  const shown = entries.filter(([, value]) => value != null && value !== false && value !== "");
  return h("dl", { class: "facts" }, shown.map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))));
}

/**
 * On a narrow screen each row becomes a block, in which the cells carry their headings.
 * @type {<T>(items: T[], key: (item: T) => string, columns: Record<string, (item: T) => Child>) => HTMLElement}
 */
export function table(items, key, columns) {
  const entries = Object.entries(columns);
  const rows = items.map((item) =>
    h("tr", { "data-key": key(item) }, entries.map(([label, cell]) => h("td", { "data-label": label }, cell(item)))),
  );
  const head = h("tr", {}, entries.map(([label]) => h("th", { scope: "col" }, label)));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, rows));
}

/**
 * A bar of parts, each a tone and an amount, out of `total`.
 * @type {(parts: [string, number][], total: number, label: string) => SVGElement}
 */
export function bar(parts, total, label) {
  const whole = Math.max(total, 1, parts.reduce((sum, [, amount]) => sum + amount, 0));
  let start = 0;
  const segments = parts.map(([tone, amount]) => {
    start += amount;
    const [x, width] = [start - amount, amount].map((length) => `${(100 * length) / whole}%`);
    return svg("rect", { class: tone, x, width, height: "100%" });
  });
  return svg("svg", { class: "bar", role: "img", "aria-label": label }, segments);
}

/** @type {(use: Use, unit: (amount: number) => string) => HTMLElement} */
export function meter({ used, total }, unit) {
  const text = `${unit(used)} of ${unit(total)}`;
  return h("div", { class: "meter" }, bar([[used > 0.9 * total ? "warn" : "busy", used]], total, text), muted(text));
}

/**
 * A box that sets a parameter of the address as one types.
 * @type {(route: Route, parameter: string, label: string) => HTMLElement}
 */
export function search(route, parameter, label) {
  /** @type {(event: Event) => void} */
  const oninput = (event) => amend({ [parameter]: valueOf(event), after: null, before: null });
  const value = route.get(parameter);
  return h("input", { type: "search", "data-key": parameter, placeholder: label, "aria-label": label, value, oninput });
}

/**
 * The arguments of a connection for the page that the address names, and their variables.
 * @type {(route: Route, size: number, newestFirst?: boolean) => [string, Record<string, string | null>]}
 */
export function paging(route, size, newestFirst = false) {
  const [after, before] = [route.get("after"), route.get("before")];
  const end = before !== null || (newestFirst && after === null) ? "last" : "first";
  return [`${end}: ${size}, after: $after, before: $before`, { after, before }];
}

/** @type {(page: Page<unknown>, newestFirst?: boolean) => HTMLElement | false} */
export function pager({ pageInfo, nodes, totalCount }, newestFirst = false) {
  const { hasPreviousPage, hasNextPage, startCursor, endCursor } = pageInfo;
  /** @type {(label: string, exists: boolean, after: string | null, before: string | null) => HTMLElement | false} */
  const step = (label, exists, after, before) =>
    exists && h("a", { class: "button", "data-key": label, href: amended({ after, before }) }, label);
  const back = step(newestFirst ? "Older" : "Previous", hasPreviousPage, null, startCursor);
  const on = step(newestFirst ? "Newer" : "Next", hasNextPage, endCursor, null);
  const extent = totalCount !== undefined && muted(`${number(nodes.length)} of ${number(totalCount)}`);
  const steps = newestFirst ? [on, back] : [back, on];
  return (back || on) && h("nav", { class: "pager", "aria-label": "Pages" }, extent, steps);
}

/** @type {(page: Page<unknown>) => HTMLElement | false} */
export function remainder({ nodes, totalCount = 0 }) {
  return totalCount > nodes.length && empty(`and ${number(totalCount - nodes.length)} more`);
}
