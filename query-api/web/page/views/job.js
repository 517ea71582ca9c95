// One job.

import { query } from "../api.js";
import { h } from "../dom.js";
import { count, number, short } from "../format.js";
import {
  PAGE_INFO, badge, bar, card, empty, facts, heading, link, muted, pager, paging, prose, remainder, table, when,
} from "../parts.js";
import { address, amended } from "../route.js";
import { ALLOCATION, allocationTable, chosenTask, taskCard } from "./allocations.js";
import { jobActions } from "./job-actions.js";
import { GROUP, LISTED, allocationBar, isParent, jobTable, typeOf } from "./jobs.js";

const PAGE_SIZE = 25;

/** @type {View} */
export async function job(view) {
  const { route, now } = view;
  const [name, [page, cursors]] = [route.name ?? "", paging(route, PAGE_SIZE)];
  /** @type {{job: Job | null, runs: Page<Job>, incarnations: Page<Incarnation>, dependencies: Page<Dependency>}} */
  const { job, runs, incarnations, dependencies } = await query(
    `job(name: $name, at: $at) {
       name incarnation version type state priority description parent submittedAt nextLaunchAt restartDue failure spec
       periodic parameterized end { message } groups { ${GROUP} } versions { version }
       operations { id kind state mode requestedBy } finished { id kind result reason }
       deployment { version status description groups { name desired placed healthy unhealthy canaries promoted deadline } }
       allocations(${page}) { totalCount ${PAGE_INFO} nodes { ${ALLOCATION} } }
       live: allocations(status: ["pending", "running"], ${page}) { totalCount ${PAGE_INFO} nodes { ${ALLOCATION} } }
     }
     runs: jobs(parent: $name, at: $at, last: ${PAGE_SIZE}) { totalCount nodes { ${LISTED} } }
     incarnations(job: $name, at: $at, last: 20) {
       totalCount nodes { incarnation version state failure purgedAt purgedBy position }
     }
     dependencies(job: $name, at: $at) { nodes { job kind on jobState onState } }`,
    route.at,
    { name, ...cursors },
  );
  const lives = incarnations.nodes.length > 0 && earlierLives(name, incarnations, now);
  if (!job) return [heading(name), h("p", { class: "callout quiet" }, "No job has this name at this moment."), lives];
  const { buttons, reasons } = jobActions(job, dependencies.nodes, view);
  const { listed, choice } = listing(job, route);
  const allocations = listed.nodes.toSorted((one, other) => other.createdAt - one.createdAt || one.index - other.index);
  const chosen = chosenTask(allocations, route);
  return [
    heading(job.name, badge(job.state), buttons),
    reasons,
    job.failure && h("p", { class: "callout bad", "data-key": "failure" }, prose(job.failure)),
    job.groups.map(({ name, blocked }) => blocked && h("p", { class: "callout warn" }, `${name}: ${blocked}`)),
    summary(job, now),
    h("div", { class: "tiles" }, job.deployment && deployment(job.deployment, now), queue(job)),
    isParent(job) && card("Runs", null,
      runs.nodes.length ? jobTable(runs.nodes.toReversed(), now) : empty("It has none."),
      remainder(runs),
    ),
    !isParent(job) && card("Allocations", choice,
      allocations.length ? allocationTable(allocations, now, chosen) : empty("It has none."),
      pager(listed),
    ),
    chosen && taskCard(chosen, route),
    lives,
    h("details", { class: "card" }, h("summary", {}, "Spec"), h("pre", {}, JSON.stringify(job.spec, null, 2))),
  ];
}

/**
 * Pages go by id, so among many that have ended the live ones would be hard to find.
 * @type {(job: Job, route: Route) => {listed: Page<Allocation>, choice: HTMLElement | null}}
 */
function listing({ allocations, live }, route) {
  const [all, alive] = [allocations.totalCount ?? 0, live.totalCount ?? 0];
  if (all <= PAGE_SIZE || alive === 0 || alive === all) return { listed: allocations, choice: null };
  const showsAll = route.get("show") === "all";
  const href = amended({ show: showsAll ? null : "all", after: null, before: null });
  const choice = h("a", { href }, showsAll ? `Only the ${number(alive)} live` : `Also the ${number(all - alive)} ended`);
  return { listed: showsAll ? allocations : live, choice };
}

/** @type {(job: Job, now: number) => HTMLElement} */
function summary(job, now) {
  const links = h("span", { class: "legend" },
    h("a", { href: address("why", job.name) }, "Why"),
    h("a", { href: address("log", null, { job: job.name }) }, "Its log"),
  );
  return card("Summary", links,
    facts([
      ["Type", typeOf(job)],
      ["Version", [`v${job.version}, `, when(job.submittedAt, now)]],
      ["Incarnation", h("code", {}, short(job.incarnation))],
      ["Priority", job.priority],
      ["Launched by", job.parent && link("job", job.parent)],
      ["Next launch", job.nextLaunchAt && when(job.nextLaunchAt, now)],
      ["Restarts", job.restartDue && when(job.restartDue, now)],
      ["Last end", job.end?.message],
      ["Description", job.description],
    ]),
    !isParent(job) && job.groups.length > 0 && table(job.groups, (group) => group.name, {
      Group: (group) => group.name,
      Running: (group) => allocationBar([group]),
      Queued: (group) => group.queued,
      Pending: (group) => group.pending,
      Complete: (group) => group.complete,
      Failed: (group) => group.failed,
      Lost: (group) => group.lost,
      "Next attempt": (group) => group.nextAttemptAt && when(group.nextAttemptAt, now),
    }),
  );
}

/** @type {(deployment: Deployment, now: number) => HTMLElement} */
function deployment({ version, status, description, groups }, now) {
  const progress = groups.map(({ name, desired, placed, healthy, unhealthy, canaries, promoted, deadline }) => {
    const text = `${healthy} of ${desired} healthy, ${placed} placed${unhealthy ? `, ${unhealthy} unhealthy` : ""}`;
    const picture = bar([["good", healthy], ["bad", unhealthy], ["busy", Math.max(0, placed - healthy - unhealthy)]], desired, text);
    const canary = canaries > 0 && `; ${count(canaries, "canary", "canaries")}, ${promoted ? "" : "not "}promoted`;
    const due = status === "running" && deadline !== null && ["; deadline ", when(deadline, now)];
    return [h("span", {}, name), h("div", { class: "stack" }, picture, muted(text, canary, due))];
  });
  return card("Deployment", badge(status),
    h("p", {}, `Version ${version}`, description && `: ${description}`),
    h("div", { class: "pairs" }, progress),
  );
}

/** @type {(job: Job) => HTMLElement} */
function queue({ operations, finished }) {
  const waiting = operations.map(({ id, kind, state, mode, requestedBy }) =>
    h("li", { "data-key": id }, badge(state), h("strong", {}, kind), muted(`${mode}, ${requestedBy}`)),
  );
  const done = finished.slice(-3).reverse().map(({ id, kind, result, reason }) =>
    h("li", { "data-key": id }, badge(result), h("span", {}, kind), reason && muted(prose(reason))),
  );
  return card("Operation queue", null,
    waiting.length ? h("ol", { class: "lines" }, waiting) : empty("Nothing is queued."),
    done.length > 0 && [h("h3", {}, "Finished lately"), h("ol", { class: "lines" }, done)],
  );
}

/** @type {(name: string, lives: Page<Incarnation>, now: number) => HTMLElement} */
function earlierLives(name, lives, now) {
  return card("Earlier incarnations", h("a", { href: address("log", null, { job: name }) }, "Their log"),
    table(lives.nodes.toReversed(), (life) => life.incarnation, {
      Incarnation: (life) => h("a", { class: "id", href: address("jobs", name, { at: life.position - 1 }) }, short(life.incarnation)),
      "Last state": (life) => badge(life.state),
      Version: (life) => `v${life.version}`,
      Purged: (life) => [when(life.purgedAt, now), ` by ${life.purgedBy}`],
      Failure: (life) => life.failure,
    }),
    remainder(lives),
  );
}
