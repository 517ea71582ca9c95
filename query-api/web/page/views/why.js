// The wait graph and the dependency graph.

import { Refusal, query } from "../api.js";
import { h } from "../dom.js";
import { number, short } from "../format.js";
import { graph } from "../graph.js";
import { addressOf, card, empty, heading, muted, prose, remainder, tone } from "../parts.js";
import { address } from "../route.js";

/** More cannot be taken in at a glance. */
const MOST_BOXES = 120;
const LINKED = ["job", "pool", "node", "holder", "lease", "resource"];
const NUMBERED = ["allocation", "deployment", "lease"];
const DEEPEST_INDENT = 6;
const ORDERING = ["after", "before"];

/** @type {View} */
export async function why({ route }) {
  const { name, at } = route;
  /** @type {(event: Event) => void} */
  const onsubmit = (event) => {
    event.preventDefault();
    const asked = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)).get("name");
    location.hash = address("why", asked ? String(asked) : null);
  };
  const label = "A job, holder, lease or pool";
  const form = h("form", { class: "actions", onsubmit },
    h("input", { type: "search", name: "name", placeholder: "A name", "aria-label": label, value: name }),
    h("button", {}, "Explain"),
  );
  /** @type {{dependencies: Page<Dependency>}} */
  const { dependencies } = await query(
    "dependencies(job: $name, at: $at, first: 200) { totalCount nodes { job kind on jobState onState } }",
    at,
    { name },
  );
  return [
    heading(name === null ? "Why" : `Why ${name}`, form),
    card("Wait graph", muted("an arrow leads to what is waited for"), await waits(name, at)),
    card("Dependency graph", muted("an arrow leads to what is named"), dependencyGraph(dependencies.nodes), remainder(dependencies)),
  ];
}

/** @type {(name: string | null, at: number | null) => Promise<import("../dom.js").Child>} */
async function waits(name, at) {
  const fields = "{ steps { kind name summary remedy deadlock causes } }";
  try {
    /** @type {{why: {steps: Step[]}}} */
    const { why } = await (name === null
      ? query(`why: waits(at: $at) ${fields}`, at)
      : query(`why(name: $name, at: $at) ${fields}`, at, { name }));
    return waitGraph(why.steps);
  } catch (error) {
    if (error instanceof Refusal && [400, 404].includes(error.status)) return empty(error.message);
    throw error;
  }
}

/** @type {(all: Step[]) => import("../dom.js").Child} */
function waitGraph(all) {
  if (all.length === 0) return empty("Nothing waits.");
  const steps = all.slice(0, MOST_BOXES);
  const boxes = steps.map(({ kind, name, summary, deadlock, causes }) => ({
    title: NUMBERED.includes(kind) ? short(name) : name,
    note: deadlock ? `${kind} · deadlock` : kind,
    tone: deadlock ? "bad" : causes.length ? "warn" : "quiet",
    hint: summary,
    href: LINKED.includes(kind) ? addressOf(kind, name) : undefined,
  }));
  const arrows = steps.flatMap(({ causes, deadlock }, from) =>
    causes.filter((to) => to < steps.length).map((to) => ({ from, to, tone: deadlock && steps[to].deadlock ? "bad" : "quiet" })),
  );
  return [
    all.some(({ deadlock }) => deadlock) &&
      h("p", { class: "callout bad" }, "Deadlock: those marked in red wait for each other, and none can finish."),
    graph(boxes, arrows, "Wait graph"),
    outline(steps),
    all.length > steps.length && empty(`and ${number(all.length - steps.length)} more; ask about one name to see its part`),
  ];
}

/**
 * Each step once, under the first that waits for it.
 * @type {(steps: Step[]) => HTMLElement}
 */
function outline(steps) {
  const untold = new Set(steps.keys());
  /** @type {(index: number, depth: number) => HTMLElement[]} */
  const tell = (index, depth) => {
    if (!untold.delete(index)) return [];
    const { summary, remedy, deadlock, causes } = steps[index];
    const line = h("li", { class: deadlock && "bad" }, h("p", { class: "reason" }, prose(summary)), remedy && muted(prose(remedy)));
    const below = causes.flatMap((cause) => tell(cause, depth + 1));
    if (depth >= DEEPEST_INDENT) return [line, ...below];
    if (below.length) line.append(h("ol", {}, below));
    return [line];
  };
  return h("ol", { class: "outline" }, [...steps.keys()].flatMap((index) => tell(index, 0)));
}

/** @type {(dependencies: Dependency[]) => HTMLElement} */
function dependencyGraph(dependencies) {
  if (dependencies.length === 0) return empty("There are no dependencies.");
  const states = new Map(dependencies.flatMap(({ job, jobState, on, onState }) => [[job, jobState], [on, onState]]));
  const names = [...states.keys()];
  const boxes = names.map((name) => {
    const state = states.get(name);
    return { title: name, note: state ?? "not loaded", tone: tone(state ?? ""), href: addressOf("job", name) };
  });
  const pairs = Map.groupBy(dependencies, ({ job, on }) => `${names.indexOf(job)} ${names.indexOf(on)}`);
  const arrows = [...pairs.values()].map((pair) => ({
    from: names.indexOf(pair[0].job),
    to: names.indexOf(pair[0].on),
    label: pair.map(({ kind }) => kind).join(", "),
    tone: pair.every(({ kind }) => ORDERING.includes(kind)) ? "quiet dashed" : "quiet",
  }));
  return graph(boxes, arrows, "Dependency graph");
}
