// Allocations, and one task's events and live output.

import { Refusal, output } from "../api.js";
import { h } from "../dom.js";
import { clock, count, short } from "../format.js";
import { badge, card, link, muted, table, when } from "../parts.js";
import { address } from "../route.js";

/** @typedef {{allocation: Allocation, task: Task}} Chosen */

export const ALLOCATION = `id job group index version node status desired canary createdAt end { message }
  ports { label port } tasks { name pid restarts events { time kind message } }`;

const MOST_LINES = 2000;
const RETRY_MS = 2000;
// eslint-disable-next-line no-control-regex -- a terminal's colours and cursor moves begin with ESC
const ESCAPES = /\x1b\[[0-9;?]*[ -/]*[@-~]/g;

/** The output that is being followed. @type {{key: string, pane: HTMLElement, stop: AbortController} | null} */
let followed = null;

/** @type {(allocations: Allocation[], now: number, chosen?: Chosen | null) => HTMLElement} */
export function allocationTable(allocations, now, chosen) {
  /** @type {(allocation: Allocation) => HTMLElement[]} */
  const tasks = ({ id, job, tasks }) =>
    tasks.map(({ name, pid, restarts }) => {
      const isChosen = chosen?.allocation.id === id && chosen.task.name === name;
      const cursors = Object.fromEntries(new URLSearchParams(chosen ? location.hash.split("?")[1] : ""));
      const href = address("jobs", job, { ...cursors, allocation: id, task: name });
      const details = [pid && `pid ${pid}`, restarts && count(restarts, "restart")].filter(Boolean).join(", ");
      return h("div", {}, h("a", { href, "aria-current": isChosen && "true" }, name), muted(` ${details}`));
    });
  return table(allocations, ({ id }) => id, {
    Id: ({ id }) => h("code", { title: id }, short(id)),
    Group: ({ job, group, index }) => [!chosen && [link("job", job), " "], `${group}[${index}]`],
    Status: ({ status, canary, desired, end }) => [
      badge(status),
      muted(canary && " canary", desired === "stop" && ["pending", "running"].includes(status) && " stopping"),
      end && h("div", { class: "muted clamp" }, end.message),
    ],
    Node: ({ node, ports }) => [link("node", node), muted(ports.map(({ label, port }) => ` ${label}:${port}`))],
    Version: ({ version }) => `v${version}`,
    Created: ({ createdAt }) => when(createdAt, now),
    Tasks: tasks,
  });
}

/**
 * The task that the address names, or else the first of the newest allocation that runs.
 * @type {(allocations: Allocation[], route: Route) => Chosen | null}
 */
export function chosenTask(allocations, route) {
  const candidates = allocations.filter(({ tasks }) => tasks.length > 0);
  const named = candidates.find(({ id }) => id === route.get("allocation"));
  const allocation = named ?? candidates.find(({ status }) => status === "running") ?? candidates.at(0);
  if (!allocation) return null;
  return { allocation, task: allocation.tasks.find(({ name }) => name === route.get("task")) ?? allocation.tasks[0] };
}

/** @type {(chosen: Chosen, route: Route) => HTMLElement} */
export function taskCard({ allocation, task }, route) {
  const events = task.events.slice(-5).reverse().map(({ time, kind, message }) =>
    h("li", {}, muted(clock(time)), h("strong", {}, kind), h("span", {}, message)),
  );
  return card("Output", muted(`${task.name} in ${short(allocation.id)}`),
    route.at === null ? pane(allocation.id, task.name) : h("p", { class: "empty" }, "Output is shown only for the present."),
    events.length > 0 && [h("h3", {}, "Last events"), h("ol", { class: "lines" }, events)],
  );
}

/** @type {(allocation: string, task: string) => HTMLElement} */
function pane(allocation, task) {
  const key = `${allocation} ${task}`;
  const attributes = { class: "output", "data-key": key, "data-keep": true, tabindex: 0, role: "log", "aria-label": "Output" };
  const element = h("pre", attributes);
  if (followed?.key !== key || !followed.pane.isConnected) {
    followed?.stop.abort();
    followed = { key, pane: element, stop: new AbortController() };
    fill(element, allocation, task, followed.stop);
  }
  return element;
}

/**
 * Follows the output until it ends or the pane leaves the page, and starts over if the connection breaks.
 * @type {(pane: HTMLElement, allocation: string, task: string, stop: AbortController) => Promise<void>}
 */
async function fill(pane, allocation, task, stop) {
  const watcher = new MutationObserver(() => pane.isConnected || stop.abort());
  watcher.observe(document.body, { childList: true, subtree: true });
  while (!stop.signal.aborted) {
    try {
      let isFirst = true;
      for await (const lines of output(allocation, task, stop.signal)) {
        if (isFirst) pane.replaceChildren();
        isFirst = false;
        append(pane, lines);
      }
      break;
    } catch (error) {
      if (error instanceof Refusal) pane.replaceChildren(muted(`No output: ${error.message}`));
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  watcher.disconnect();
}

/** @type {(pane: HTMLElement, lines: OutputLine[]) => void} */
function append(pane, lines) {
  const isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
  for (const { time, stream, text } of lines.slice(-MOST_LINES)) {
    pane.append(h("div", { class: stream }, h("time", {}, clock(time)), h("span", {}, text.replace(ESCAPES, "").trimEnd())));
  }
  while (pane.childElementCount > MOST_LINES) pane.firstElementChild?.remove();
  if (isAtEnd) pane.scrollTop = pane.scrollHeight;
}
