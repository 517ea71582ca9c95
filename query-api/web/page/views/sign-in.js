// What is shown without a token.

import { signIn } from "../api.js";
import { h } from "../dom.js";

/** @type {(cause: string | null) => HTMLElement} */
export function signInForm(cause) {
  const token = h("input", { type: "password", id: "token", required: true, autocomplete: "off", pattern: "[ -~]+" });
  /** @type {(event: Event) => void} */
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(token.value.trim());
    location.reload();
  };
  return h("form", { class: "card sign-in", "data-key": cause, onsubmit },
    h("img", { src: "ui/icon.svg", alt: "" }),
    h("h1", {}, "Sign in to berth"),
    cause && h("p", { class: "callout bad", role: "alert" }, cause),
    h("p", {}, "Run ", h("code", {}, "berth ui"), " to open this page signed in."),
    h("label", { for: "token" }, "Or paste a token"),
    token,
    h("button", { class: "primary" }, "Sign in"),
  );
}
