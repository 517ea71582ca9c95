// Buttons that send commands.

import { command } from "./api.js";
import { byId, h } from "./dom.js";

/** @import { Child } from "./dom.js" */

const NOTICE_MS = 8000;

/**
 * Why no command can be sent from this view, if so.
 * @type {(view: Context) => string | null}
 */
export function obstacle({ route, viewer }) {
  if (route.at !== null) return "you are looking at the past";
  return ["operate", "admin"].includes(viewer.role) ? null : `your token's role is ${viewer.role}, and this needs operate`;
}

/**
 * With a `reason` it is disabled.
 * @type {(label: string, reason: string | null, onclick: () => unknown, style?: string) => HTMLElement}
 */
export function button(label, reason, onclick, style) {
  const title = reason && `Not now: ${reason}`;
  return h("button", { type: "button", class: style, "data-key": label, disabled: reason !== null, title, onclick }, label);
}

/**
 * Sends a command, tells how it went, and answers whether it was accepted.
 * @type {(name: string, body: object, success: string) => Promise<boolean>}
 */
export async function act(name, body, success) {
  try {
    await command(name, body);
    notify("good", success);
    return true;
  } catch (error) {
    notify("bad", `Refused: ${error instanceof Error ? error.message : error}`);
    return false;
  }
}

/** @type {(tone: string, text: string) => void} */
function notify(tone, text) {
  const notice = h("p", { class: `notice ${tone}` }, text);
  byId("notices").replaceChildren(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

/**
 * Asks once. The focus starts on the answer that changes nothing.
 * @type {(question: string, verb: string, ...explanation: Child[]) => Promise<boolean>}
 */
export function confirm(question, verb, ...explanation) {
  const dialog = h("dialog", { "aria-labelledby": "question" }, h("h2", { id: "question" }, question), ...explanation);
  const answers = h("div", { class: "actions" },
    h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel"),
    h("button", { type: "button", class: "primary", onclick: () => dialog.close(verb) }, verb),
  );
  dialog.append(answers);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === verb);
    };
  });
}
