// What is failing or stuck, and then the cell at a glance.

import { act, button, obstacle } from "../actions.js";
import { query } from "../api.js";
import { h } from "../dom.js";
import { count, number, size, speed } from "../format.js";
import { badge, bar, card, empty, link, meter, muted, prose, remainder, tone } from "../parts.js";
import { address } from "../route.js";
import { COUNTS, STATES } from "./jobs.js";
import { RECORD, timeline } from "./log.js";
import { poolUse } from "./pools.js";

/** @type {View} */
export async function overview(view) {
  /** @type {Counts & {problems: Page<Problem>, nodes: Page<Machine>, pools: Page<Pool>, records: Page<Story>}} */
  const cell = await query(
    `problems(at: $at, first: 50) { totalCount nodes { kind name condition reason dismissible } }
     nodes(at: $at, first: 10000) { nodes { status allocationCount cpu { used total } memory { used total } } }
     pools(at: $at, first: 4) { totalCount nodes { name limit used leased queued } }
     records(at: $at, last: 20) { nodes { ${RECORD} } }
     ${COUNTS}`,
    view.route.at,
  );
  const troubles = cell.problems.totalCount ?? 0;
  return [
    h("h1", {}, troubles ? `${count(troubles, "thing needs", "things need")} attention` : "Nothing is failing or stuck"),
    troubles > 0 && h("section", { class: "card", "data-key": "problems" },
      h("ul", { class: "problems" }, cell.problems.nodes.map((each) => problem(each, view))),
      remainder(cell.problems),
    ),
    h("div", { class: "tiles" }, jobsTile(cell), nodesTile(cell.nodes.nodes), poolsTile(cell.pools)),
    card("Lately", h("a", { href: address("log") }, "The whole log"), timeline(cell.records.nodes.filter(({ events }) => events.length).slice(-6))),
  ];
}

/** @type {(problem: Problem, view: Context) => HTMLElement} */
function problem({ kind, name, condition, reason, dismissible }, view) {
  const hindrance = obstacle(view) ?? (dismissible ? null : "it still holds, and goes when its cause does");
  return h("li", { class: tone(condition), "data-key": `${kind} ${name} ${condition}` },
    badge(condition),
    h("div", { class: "about" }, h("p", {}, muted(`${kind} `), link(kind, name)), h("p", { class: "reason" }, prose(reason))),
    h("div", { class: "actions" },
      h("a", { class: "button", href: address("why", name) }, "Why"),
      button("Dismiss", hindrance, () => act("Dismiss", { name }, `Dismissed ${name}. It stays in the log.`)),
    ),
  );
}

/** @type {(counts: Counts) => HTMLElement} */
function jobsTile(counts) {
  const present = STATES.map((state) => ({ state, amount: counts[state].totalCount })).filter(({ amount }) => amount);
  const total = present.reduce((sum, { amount }) => sum + amount, 0);
  const legend = present.map(({ state, amount }) =>
    h("a", { class: tone(state), href: address("jobs", null, { state }) }, `${number(amount)} ${state}`),
  );
  return card("Jobs", h("a", { href: address("jobs") }, "All"),
    h("p", { class: "figure" }, number(total)),
    bar(present.map(({ state, amount }) => [tone(state), amount]), total, "Jobs by state"),
    total ? h("p", { class: "legend" }, legend) : empty("Start one with `berth run FILE`."),
  );
}

/** @type {(nodes: Machine[]) => HTMLElement} */
function nodesTile(nodes) {
  const up = nodes.filter(({ status }) => status === "up");
  /** @type {(amount: (node: Machine) => number) => number} */
  const sum = (amount) => up.reduce((total, node) => total + amount(node), 0);
  /** @type {(what: "cpu" | "memory") => Use} */
  const use = (what) => ({ used: sum((node) => node[what].used), total: sum((node) => node[what].total) });
  const allocations = count(sum((node) => node.allocationCount), "allocation");
  return card("Nodes", h("a", { href: address("nodes") }, "All"),
    h("p", { class: "figure" }, number(up.length), muted(` of ${number(nodes.length)} up, with ${allocations}`)),
    h("div", { class: "pairs" }, "CPU", meter(use("cpu"), speed), "Memory", meter(use("memory"), size)),
  );
}

/** @type {(pools: Page<Pool>) => HTMLElement} */
function poolsTile(pools) {
  return card("Pools", h("a", { href: address("pools") }, "All"),
    pools.nodes.length === 0 && empty("Make one with `berth pool apply FILE`."),
    h("div", { class: "pairs" }, pools.nodes.map((pool) => [link("pool", pool.name), poolUse(pool)])),
    remainder(pools),
  );
}
