// Nodes, with their use.

import { query } from "../api.js";
import { h } from "../dom.js";
import { number, size, speed } from "../format.js";
import { PAGE_INFO, badge, card, empty, facts, heading, link, meter, pager, paging, search, table } from "../parts.js";
import { ALLOCATION, allocationTable } from "./allocations.js";

const NODE = "name status eligible draining datacenter address allocationCount drivers cpu { used total } memory { used total }";

/** @type {View} */
export async function nodes({ route }) {
  const [page, cursors] = paging(route, 50);
  /** @type {{nodes: Page<Machine>}} */
  const { nodes } = await query(
    `nodes(at: $at, prefix: $prefix, ${page}) { totalCount ${PAGE_INFO} nodes { ${NODE} } }`,
    route.at,
    { prefix: route.get("prefix"), ...cursors },
  );
  const list = table(nodes.nodes, ({ name }) => name, {
    Node: ({ name }) => link("node", name),
    Status: badges,
    Datacenter: ({ datacenter }) => datacenter,
    CPU: ({ cpu }) => meter(cpu, speed),
    Memory: ({ memory }) => meter(memory, size),
    Allocations: ({ allocationCount }) => number(allocationCount),
  });
  return [
    heading("Nodes", search(route, "prefix", "Find a node")),
    h("section", { class: "card" }, nodes.nodes.length ? list : empty("No node matches."), pager(nodes)),
  ];
}

/** @type {View} */
export async function node({ route, now }) {
  const [name, [page, cursors]] = [route.name ?? "", paging(route, 50)];
  /** @type {{node: Machine | null}} */
  const { node } = await query(
    `node(name: $name, at: $at) {
       ${NODE} attributes meta
       allocations(status: ["pending", "running"], ${page}) { totalCount ${PAGE_INFO} nodes { ${ALLOCATION} } }
     }`,
    route.at,
    { name, ...cursors },
  );
  if (!node) return [heading(name), h("p", { class: "callout quiet" }, "No node has this name at this moment.")];
  const { allocations } = node;
  return [
    heading(name, badges(node)),
    card("Use", null,
      h("div", { class: "pairs" }, "CPU", meter(node.cpu, speed), "Memory", meter(node.memory, size)),
      facts([["Datacenter", node.datacenter], ["Address", node.address], ["Drivers", node.drivers.join(", ")]]),
    ),
    card("Allocations", null,
      allocations.nodes.length ? allocationTable(allocations.nodes, now) : empty("Nothing runs here."),
      pager(allocations),
    ),
    card("Attributes", null, facts([...Object.entries(node.attributes), ...Object.entries(node.meta).map(metaFact)])),
  ];
}

/** @type {(entry: [string, string]) => [string, string]} */
const metaFact = ([key, value]) => [`meta.${key}`, value];

/** @type {(node: Machine) => (HTMLElement | false)[]} */
function badges({ status, draining, eligible }) {
  return [badge(status), draining ? badge("draining") : !eligible && badge("ineligible")];
}
