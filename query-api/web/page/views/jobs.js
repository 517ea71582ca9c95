// The list of jobs, a page at a time.

import { query } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { PAGE_INFO, badge, bar, empty, heading, link, muted, pager, paging, prose, search, table, when } from "../parts.js";
import { amended } from "../route.js";

/** @type {State[]} */
export const STATES = ["active", "activating", "deactivating", "failed", "inactive"];
export const COUNTS = STATES.map((state) => `${state}: jobs(at: $at, first: 0, state: "${state}") { totalCount }`).join(" ");
export const GROUP = "name desired queued pending running complete failed lost blocked nextAttemptAt";
export const LISTED = `name type periodic parameterized state version submittedAt failure description
  groups { ${GROUP} } operations { kind state }`;

/** @type {View} */
export async function jobs({ route, now }) {
  const [page, cursors] = paging(route, 50);
  const state = STATES.find((state) => state === route.get("state"));
  /** @type {Counts & {jobs: Page<Job>}} */
  const cell = await query(
    `jobs(at: $at, search: $search, ${state ? `state: "${state}",` : ""} ${page}) {
       totalCount ${PAGE_INFO}
       nodes { ${LISTED} }
     } ${COUNTS}`,
    route.at,
    { search: route.get("search"), ...cursors },
  );
  /** @type {(label: string, value: State | undefined, amount: number) => HTMLElement} */
  const tab = (label, value, amount) => {
    const href = amended({ state: value ?? null, after: null, before: null });
    return h("a", { href, "aria-current": value === state && "true" }, label, muted(` ${number(amount)}`));
  };
  const total = STATES.reduce((sum, each) => sum + cell[each].totalCount, 0);
  const tabs = [tab("all", undefined, total), STATES.map((each) => tab(each, each, cell[each].totalCount))];
  const list = jobTable(cell.jobs.nodes, now);
  return [
    heading("Jobs", search(route, "search", "Find a job")),
    h("nav", { class: "tabs", "aria-label": "States" }, tabs),
    h("section", { class: "card" }, cell.jobs.nodes.length ? list : empty("No job matches."), pager(cell.jobs)),
  ];
}

/** @type {(jobs: Job[], now: number) => HTMLElement} */
export function jobTable(jobs, now) {
  return table(jobs, (job) => job.name, {
    Job: (job) => link("job", job.name),
    State: (job) => badge(job.state),
    Type: (job) => typeOf(job),
    Allocations: (job) => !isParent(job) && allocationBar(job.groups),
    Version: (job) => [`v${job.version}\u00a0`, muted(when(job.submittedAt, now))],
    Note: (job) => h("span", { class: "clamp" }, prose(note(job))),
  });
}

/**
 * Such a job runs nothing itself.
 * @type {(job: Job) => boolean}
 */
export const isParent = (job) => job.periodic || job.parameterized;

/** @type {(job: Job) => string} */
export const typeOf = (job) => (job.periodic ? "periodic" : job.parameterized ? "parameterized" : job.type);

/** @type {(groups: Group[]) => HTMLElement} */
export function allocationBar(groups) {
  /** @type {(field: "running" | "pending" | "queued" | "desired") => number} */
  const sum = (field) => groups.reduce((total, group) => total + group[field], 0);
  const text = `${number(sum("running"))} of ${number(sum("desired"))}`;
  const picture = bar([["good", sum("running")], ["busy", sum("pending")], ["warn", sum("queued")]], sum("desired"), text);
  return h("div", { class: "meter" }, picture, muted(text));
}

/** @type {(job: Job) => string} */
function note({ failure, groups, operations, description }) {
  const queued = operations.map(({ kind, state }) => `${kind} ${state}`).join(", ");
  return failure ?? groups.find(({ blocked }) => blocked)?.blocked ?? (queued || description);
}
