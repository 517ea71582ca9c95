// Pools: their slots and queues as a picture, and their wait times as a plot.

import { query } from "../api.js";
import { h, svg } from "../dom.js";
import { clock, count, number, short, span } from "../format.js";
import {
  PAGE_INFO, badge, bar, card, empty, heading, link, muted, pager, paging, remainder, search, table, tone, when,
} from "../parts.js";
import { address } from "../route.js";

const MOST_SLOTS = 48;
const MOST_WAITERS = 12;

const POOL = `name kind limit used leased idle queued stalled degraded removing
  waits { grants medianMs p95Ms longestMs recent { grantedAt waitedMs } }
  resources(first: ${MOST_SLOTS}) { totalCount nodes { id key state node lease since disabled hook failure } }
  leases(first: 100) { totalCount nodes { id holder state place stalled requestedAt grantedAt fence requests { pool key count } } }
  queue(first: ${MOST_WAITERS}) { nodes { id holder place stalled requestedAt } }`;

/** @type {View} */
export async function pools({ route, now }) {
  const [page, cursors] = paging(route, 10);
  /** @type {{pools: Page<Pool>}} */
  const { pools } = await query(
    `pools(at: $at, prefix: $prefix, ${page}) { totalCount ${PAGE_INFO} nodes { ${POOL} } }`,
    route.at,
    { prefix: route.get("prefix"), ...cursors },
  );
  return [
    heading("Pools", search(route, "prefix", "Find a pool")),
    pools.nodes.length === 0 && h("section", { class: "card" }, empty("No pool matches. Make one with `berth pool apply FILE`.")),
    pools.nodes.map((each) => picture(each, link("pool", each.name), now)),
    pager(pools),
  ];
}

/** @type {View} */
export async function pool({ route, now }) {
  const name = route.name ?? "";
  /** @type {{pool: Pool | null}} */
  const { pool } = await query(`pool(name: $name, at: $at) { ${POOL} failures { time message } }`, route.at, { name });
  if (!pool) return [heading(name), h("p", { class: "callout quiet" }, "No pool has this name at this moment.")];
  const leases = table(pool.leases.nodes, ({ id }) => id, {
    Holder: ({ holder }) => link("holder", holder),
    State: ({ state, stalled, place }) => [badge(stalled ? "stalled" : state), place && muted(` place ${place}`)],
    Key: ({ requests }) => requests.find((request) => request.pool === name)?.key,
    Since: ({ grantedAt, requestedAt }) => when(grantedAt ?? requestedAt, now),
    Lease: ({ id }) => h("code", { title: id }, short(id)),
    Fence: ({ fence }) => fence,
  });
  const resources = table(pool.resources.nodes, ({ id }) => id, {
    Resource: ({ id }) => link("resource", id),
    State: ({ state, disabled }) => [badge(state), disabled && badge("disabled")],
    Key: ({ key }) => key,
    Node: ({ node }) => node && link("node", node),
    Since: ({ since }) => when(since, now),
    Note: ({ failure, hook }) => failure ?? (hook && `${hook} is running`),
  });
  return [
    heading(name, h("a", { href: address("log", null, { pool: name }) }, "Its log")),
    pool.failures.slice(-5).map(({ time, message }) => h("p", { class: "callout bad" }, message, muted(" ", when(time, now)))),
    picture(pool, "Slots and queue", now),
    card("Leases", null, pool.leases.nodes.length ? leases : empty("Nobody holds or waits."), remainder(pool.leases)),
    pool.resources.nodes.length > 0 && card("Resources", null, resources, remainder(pool.resources)),
  ];
}

/** @type {(pool: Pool) => HTMLElement} */
export function poolUse({ limit, used, leased, queued }) {
  const text = `${number(leased)}${limit === null ? " leased" : ` of ${number(limit)}`}${queued ? `, ${number(queued)} queued` : ""}`;
  return h("div", { class: "meter" }, bar([["good", leased], ["quiet", used - leased]], limit ?? used, text), muted(text));
}

/** @type {(pool: Pool, title: Node | string, now: number) => HTMLElement} */
function picture(pool, title, now) {
  const waiters = pool.queue.nodes.map(({ id, holder, place, stalled, requestedAt }) =>
    h("li", { class: stalled ? "bad" : "warn", "data-key": id },
      h("b", {}, place), link("holder", holder), muted(span(Math.max(0, now - requestedAt))),
    ),
  );
  const unseen = pool.queued - waiters.length;
  return h("section", { class: "card", "data-key": pool.name },
    h("header", {},
      h("h2", {}, title),
      pool.degraded && badge("degraded"),
      pool.removing && badge("removing"),
      muted(`${pool.kind}, ${number(pool.used)} of ${pool.limit === null ? "unlimited" : number(pool.limit)} in use`),
    ),
    pool.degraded && h("p", { class: "callout bad" }, pool.degraded),
    h("div", { class: "pool" },
      h("div", {},
        h("h3", {}, "Slots"),
        slots(pool),
        h("h3", {}, "Queue"),
        waiters.length
          ? h("ol", { class: "queue" }, waiters, unseen > 0 && h("li", { class: "quiet" }, `and ${number(unseen)} more`))
          : empty("Nobody waits."),
      ),
      h("div", {}, h("h3", {}, "Wait times"), plot(pool.waits)),
    ),
  );
}

/** @type {(pool: Pool) => HTMLElement} */
function slots({ name, kind, limit, used, resources, leases }) {
  const holders = leases.nodes.filter(({ state }) => state !== "queued");
  /** @type {(state: string, ...text: (Node | string)[]) => HTMLElement} */
  const slot = (state, ...text) => h("li", { class: `slot ${tone(state)}` }, ...text);
  /** @type {(lease: Lease) => HTMLElement[]} */
  const ofLease = ({ holder, state, requests }) => {
    const length = Math.min(requests.find(({ pool }) => pool === name)?.count ?? 1, MOST_SLOTS);
    return Array.from({ length }, () => slot(state, link("holder", holder), muted(state)));
  };
  /** @type {(resource: Resource) => HTMLElement} */
  const ofResource = ({ id, key, state, lease, disabled }) => {
    const holder = holders.find((each) => each.id === lease)?.holder;
    const shown = disabled && !holder ? "disabled" : state;
    return slot(shown, holder ? link("holder", holder) : h("span", {}, shown), h("span", { class: "muted", title: key || id }, key || id));
  };
  const taken = (kind === "semaphore" ? holders.flatMap(ofLease) : resources.nodes.map(ofResource)).slice(0, MOST_SLOTS);
  const length = Math.max(0, Math.min((limit ?? used + 1) - Math.max(used, taken.length), MOST_SLOTS - taken.length));
  const free = Array.from({ length }, () => h("li", { class: "slot free" }, muted("free")));
  const unseen = (limit ?? used) - taken.length - free.length;
  return h("ul", { class: "slots" }, taken, free, unseen > 0 && h("li", { class: "slot free" }, muted(`${number(unseen)} more`)));
}

/** @type {(waits: Waits) => import("../dom.js").Child} */
function plot({ grants, medianMs, p95Ms, longestMs, recent }) {
  if (recent.length === 0) return empty("Nothing has been granted yet.");
  const [left, top, width, height] = [48, 8, 312, 96];
  const [ceiling, step] = [Math.max(longestMs, 10), width / Math.max(recent.length, 16)];
  const bars = recent.map(({ grantedAt, waitedMs }, index) => {
    const length = Math.max(1.5, (height * waitedMs) / ceiling);
    const place = { x: left + index * step + 0.1 * step, y: top + height - length, width: 0.8 * step, height: length };
    return svg("rect", place, svg("title", {}, `${span(waitedMs)}, granted at ${clock(grantedAt)}`));
  });
  const scale = [0, 0.5, 1].map((share) => {
    const y = top + height * (1 - share);
    return [svg("path", { d: `M${left} ${y}h${width}` }), svg("text", { class: "end", x: left - 6, y: y + 3 }, span(Math.round(share * ceiling)))];
  });
  const summary = `median ${span(medianMs)}, 95% within ${span(p95Ms)}, ${count(grants, "grant")} in all`;
  const caption = `the last ${count(recent.length, "grant")}, since ${clock(recent[0].grantedAt)}`;
  return [
    svg("svg", { class: "plot", viewBox: `0 0 ${left + width} ${top + height + 18}`, role: "img", "aria-label": `Wait times: ${summary}` },
      scale, bars, svg("text", { x: left, y: top + height + 14 }, caption),
    ),
    h("p", { class: "muted" }, summary),
  ];
}
