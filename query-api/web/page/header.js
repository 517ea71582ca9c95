// The navigation, and the slider that shows every view as it was.

import { signOut } from "./api.js";
import { byId, h, valueOf } from "./dom.js";
import { date, number } from "./format.js";
import { address, amend, amended } from "./route.js";

const SECTIONS = { "": "Overview", jobs: "Jobs", pools: "Pools", nodes: "Nodes", why: "Why", log: "Log" };

/** @type {(route: Route, frame: Frame) => HTMLElement[]} */
export function header(route, frame) {
  const links = Object.entries(SECTIONS).map(([section, label]) =>
    h("a", { href: address(section), "aria-current": section === route.section && "page" }, label),
  );
  const leave = () => {
    signOut();
    location.reload();
  };
  const top = h("div", { class: "top" },
    h("button", { class: "skip", type: "button", onclick: () => byId("main").focus() }, "Skip to the content"),
    h("a", { class: "brand", href: address("") }, h("img", { src: "ui/icon.svg", alt: "" }), "berth"),
    h("nav", { "aria-label": "Sections" }, links),
    h("span", { class: "viewer muted" }, frame.viewer?.name),
    h("button", { class: "plain", type: "button", onclick: leave }, "Sign out"),
  );
  return [top, timeBar(route, frame)];
}

/** @type {(route: Route, frame: Frame) => HTMLElement} */
function timeBar({ at }, { head, isLive, time }) {
  const shown = at ?? head;
  const slider = h("input", {
    type: "range",
    min: 1,
    max: Math.max(head, shown, 1),
    value: shown,
    "aria-label": "Position in the log",
    "aria-valuetext": at === null ? "now" : `record ${at} of ${head}`,
    oninput: (event) => amend({ at: Number(valueOf(event)) >= head ? null : valueOf(event) }),
  });
  const [tone, state] = at !== null ? ["warn", "past"] : isLive ? ["good", "live"] : ["bad", "reconnecting"];
  return h("div", { class: `time ${state}` },
    h("span", { class: `badge ${tone}`, role: "status" }, state),
    slider,
    h("span", { class: "moment" }, `record ${number(shown)}`, at !== null && time !== null && ` · ${date(time)}`),
    at !== null && h("a", { href: amended({ at: null }) }, "Back to now"),
  );
}
