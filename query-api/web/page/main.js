// Signs in, and keeps the view that the address names up to date.

import { Refusal, follow, isSignedIn, query, redeem, signOut } from "./api.js";
import { byId, h, show } from "./dom.js";
import { header } from "./header.js";
import { currentRoute } from "./route.js";
import { job } from "./views/job.js";
import { jobs } from "./views/jobs.js";
import { log } from "./views/log.js";
import { node, nodes } from "./views/nodes.js";
import { overview } from "./views/overview.js";
import { pool, pools } from "./views/pools.js";
import { signInForm } from "./views/sign-in.js";
import { why } from "./views/why.js";

/** For each section, the view of all and the view of one. @type {Map<string, [View, View]>} */
const VIEWS = new Map([
  ["jobs", [jobs, job]],
  ["pools", [pools, pool]],
  ["nodes", [nodes, node]],
  ["why", [why, why]],
  ["log", [log, log]],
]);

/** On a busy cell, the page rests this long between drawings, or as long as the last took. */
const REST_MS = 250;
/** Ages like "5 s ago" go stale even when nothing happens. */
const AGE_MS = 5000;

/** @type {Frame} */
const frame = { viewer: null, head: 0, isLive: true, time: null };
let isDrawing = false;
let isStale = false;
/** Ends the rest early. */
let wake = () => {};

async function refresh() {
  isStale = true;
  if (isDrawing) return;
  isDrawing = true;
  while (isStale && isSignedIn()) {
    isStale = false;
    const [began, hash] = [performance.now(), location.hash];
    await draw();
    if (hash !== location.hash) continue;
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, Math.max(REST_MS, performance.now() - began));
    });
  }
  isDrawing = false;
}

async function draw() {
  const [route, main] = [currentRoute(), byId("main")];
  const view = VIEWS.get(route.section)?.[route.name === null ? 0 : 1] ?? overview;
  const key = `${route.section}/${route.name}`;
  /** @type {import("./dom.js").Child} */
  let content;
  try {
    frame.viewer ??= /** @type {{viewer: Viewer}} */ (await query("viewer { name role }", null)).viewer;
    frame.time = route.at === null ? null : await timeAt(route.at);
    content = await view({ route, viewer: frame.viewer, now: frame.time ?? Date.now() });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.status === 401) return askForToken(error.message);
    // What was last known says more than an empty page, and the header tells that it is not live.
    if (error.status === 0 && main.firstElementChild?.getAttribute("data-key") === key) return;
    content = h("p", { class: "callout bad", role: "alert" }, `This cannot be shown: ${error.message}`);
  } finally {
    if (isSignedIn()) show(byId("header"), header(currentRoute(), frame));
  }
  const isNew = main.childElementCount > 0 && main.firstElementChild?.getAttribute("data-key") !== key;
  show(main, h("div", { class: "view", "data-key": key }, content));
  document.title = [route.name, route.section, "berth"].filter(Boolean).join(" · ");
  if (isNew) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

/** @type {(position: number) => Promise<number | null>} */
async function timeAt(position) {
  /** @type {{records: Page<{time: number}>}} */
  const { records } = await query(`records(to: ${position}, last: 1) { nodes { time } }`, null);
  return records.nodes[0]?.time ?? null;
}

/** @type {(cause: string | null) => void} */
function askForToken(cause) {
  signOut();
  show(byId("header"));
  show(byId("main"), signInForm(cause));
}

/** @returns {string | null} */
function takeCode() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code !== null) history.replaceState(null, "", "#/");
  return code;
}

async function start() {
  addEventListener("hashchange", () => {
    if (location.hash.startsWith("#code=")) return location.reload();
    refresh();
    wake();
  });
  const code = takeCode();
  const failure = code === null ? null : await redeem(code).catch((/** @type {Error} */ error) => error.message);
  if (!isSignedIn()) return askForToken(failure ?? null);
  follow((position) => {
    [frame.isLive, frame.head] = [position !== null, position ?? frame.head];
    if (frame.viewer && isSignedIn()) show(byId("header"), header(currentRoute(), frame));
    refreshPresent();
  });
  setInterval(refreshPresent, AGE_MS);
  document.addEventListener("visibilitychange", refreshPresent);
  refresh();
}

/** The past does not change, and a hidden tab is drawn when it is shown again. */
function refreshPresent() {
  if (currentRoute().at === null && !document.hidden) refresh();
}

start();
