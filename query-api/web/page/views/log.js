// The log as a timeline.

import { query } from "../api.js";
import { h } from "../dom.js";
import { clock, date, number } from "../format.js";
import { PAGE_INFO, empty, heading, link, muted, pager, paging, search } from "../parts.js";
import { amended } from "../route.js";

export const RECORD = "position time actor command jobs pools events { story }";

const FILTERS = { text: "Search the log", job: "Job", pool: "Pool", actor: "Actor", command: "Command" };
/** Of one record. The rest are folded away. */
const STORIES = 3;

/** @type {View} */
export async function log({ route }) {
  const [page, cursors] = paging(route, 50, true);
  const names = Object.keys(FILTERS);
  /** @type {{records: Page<Story>}} */
  const { records } = await query(
    `records(at: $at, ${names.map((name) => `${name}: $${name}`).join(", ")}, ${page}) { ${PAGE_INFO} nodes { ${RECORD} } }`,
    route.at,
    { ...Object.fromEntries(names.map((name) => [name, route.get(name)])), ...cursors },
  );
  return [
    heading("Log", muted("Pick a record, or move the slider, to see every view as it was then.")),
    h("div", { class: "filters", role: "search" }, Object.entries(FILTERS).map(([name, label]) => search(route, name, label))),
    h("section", { class: "card" }, timeline(records.nodes), pager(records, true)),
  ];
}

/** @type {(oldestFirst: Story[]) => HTMLElement} */
export function timeline(oldestFirst) {
  if (oldestFirst.length === 0) return empty("No record matches.");
  return h("ol", { class: "timeline" }, oldestFirst.toReversed().map(entry));
}

/** @type {(record: Story) => HTMLElement} */
function entry({ position, time, actor, command, jobs, pools, events }) {
  const stories = events.map(({ story }) => h("p", {}, story));
  const rest = stories.splice(STORIES);
  const subjects = [...jobs.map((job) => link("job", job)), ...pools.map((pool) => link("pool", pool))].slice(0, 4);
  return h("li", { "data-key": position },
    h("div", { class: "stamp" },
      h("a", { class: "id", href: amended({ at: position }), title: "Show every view as it was then" }, `#${position}`),
      h("time", { class: "muted", title: date(time) }, clock(time)),
    ),
    h("div", { class: "about" },
      h("p", { class: "legend" }, h("strong", {}, command), muted(`by ${actor}`), subjects),
      events.length ? stories : h("p", {}, muted("bookkeeping only")),
      rest.length > 0 && h("details", {}, h("summary", {}, `${number(rest.length)} more`), rest),
    ),
  );
}
