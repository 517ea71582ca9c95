// Start, stop, restart and purge, and why each cannot work now.

import { act, button, confirm, obstacle } from "../actions.js";
import { h } from "../dom.js";
import { count } from "../format.js";

const NEEDED = ["requires", "binds-to", "requisite"];
const STOPPED_ALONG = [...NEEDED, "part-of"];

/** @type {(state: string | null) => boolean} */
const isUp = (state) => state === "active" || state === "activating";

/** @type {(job: Job, dependencies: Dependency[], view: Context) => {buttons: HTMLElement, reasons: HTMLElement}} */
export function jobActions(job, dependencies, view) {
  const general = obstacle(view);
  const own = Object.entries(hindrances(job, dependencies));
  const buttons = own.map(([verb, reason]) =>
    button(verb, general ?? reason, () => act(`Enqueue${verb}`, { job: job.name }, `${verb} of ${job.name} is queued.`)),
  );
  const reasons = general
    ? `No action is possible: ${general}.`
    : own.flatMap(([verb, reason]) => (reason ? `Cannot ${verb.toLowerCase()}: ${reason}.` : [])).join(" ");
  return {
    buttons: h("div", { class: "actions" }, buttons, button("Purge", general, () => purge(job, dependencies))),
    reasons: h("p", { class: "reasons muted" }, reasons),
  };
}

/** @type {(job: Job, dependencies: Dependency[]) => Record<string, string | null>} */
function hindrances({ name, state, operations, restartDue, spec }, dependencies) {
  const last = operations.at(-1);
  const goesUp = last ? last.kind !== "stop" : isUp(state);
  const isFixed = operations.some(({ mode }) => mode === "replace-irreversibly");
  const missing = dependencies.find((each) => each.job === name && NEEDED.includes(each.kind) && !each.onState);
  const noStart =
    (spec?.supervision?.refuse_manual_start && "its file refuses a start by hand") ||
    (missing && `it needs ${missing.on}, which is not loaded`) ||
    (isFixed && !goesUp && "its stop cannot be undone");
  const noStop =
    (spec?.supervision?.refuse_manual_stop && "its file refuses a stop by hand") ||
    (isFixed && goesUp && "its start cannot be undone");
  const up = state === "active" && !last ? "it is already active" : "it is already starting";
  const down = last || state === "deactivating" ? "it is already stopping" : "it is not running";
  return {
    Start: goesUp && restartDue === null ? up : noStart || null,
    Stop: goesUp ? noStop || null : down,
    Restart: goesUp ? noStart || noStop || null : down,
  };
}

/** @type {(job: Job, dependencies: Dependency[]) => Promise<void>} */
async function purge({ name, incarnation, groups, versions, operations }, dependencies) {
  const tied = dependencies.filter(({ on, kind, jobState }) => on === name && STOPPED_ALONG.includes(kind) && isUp(jobState));
  const others = [...new Set(tied.map(({ job }) => job))];
  const live = groups.reduce((sum, { running, pending }) => sum + running + pending, 0);
  const losses = [
    live > 0 && `${count(live, "allocation")} will be stopped.`,
    others.length > 0 && `What depends on it will be stopped too: ${others.join(", ")}.`,
    operations.length > 0 && `${count(operations.length, "queued operation")} will be cancelled.`,
    `Its ${count(versions.length, "version")} and its tasks' folders and output will be lost.`,
  ];
  const agreed = await confirm(`Purge ${name}?`, "Purge",
    h("ul", {}, losses.map((loss) => loss && h("li", {}, loss))),
    h("p", { class: "muted" }, "Its history stays in the log, and you can run its file again at once."),
  );
  if (agreed) await act("PurgeJob", { job: name, incarnation }, `Purged ${name}.`);
}
