// Builds elements, and brings shown ones up to date. Text only ever becomes text nodes.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit"];

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @type {<T extends Element>(element: T, attributes: Attributes, children: Child[]) => T} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat(2)) {
    if (child !== false && child != null) element.append(typeof child === "number" ? String(child) : child);
  }
  return element;
}

/**
 * Gives `parent` these children, keeping the elements that it has where it can, and so their focus and scrolling.
 * Elements stand for each other only if their `data-key` is the same. One with `data-keep` fills itself.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
export function show(parent, ...children) {
  patchChildren(parent, h("div", {}, ...children));
}

/** @type {(shown: Element, wanted: Element) => void} */
function patchChildren(shown, wanted) {
  const keys = new Set([...wanted.children].map(keyOf));
  for (const child of [...shown.children]) if (!keys.has(keyOf(child))) child.remove();
  let next = shown.firstChild;
  for (const child of [...wanted.childNodes]) {
    if (next && keyOf(next) === keyOf(child)) {
      patch(next, child);
      next = next.nextSibling;
    } else {
      shown.insertBefore(child, next);
    }
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

/** @type {(node: Node) => string} */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? ""}` : node.nodeName;
}

/** @type {(shown: Node, wanted: Node) => void} */
function patch(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(shown, name, Reflect.get(wanted, name));
  if (shown instanceof HTMLInputElement) {
    const isTyping = shown === document.activeElement && shown.type !== "range";
    if (!isTyping && !shown.matches(":active")) shown.value = wanted.getAttribute("value") ?? "";
  }
  if (!wanted.hasAttribute("data-keep")) patchChildren(shown, wanted);
}

/** @type {(id: string) => HTMLElement} */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @type {(event: Event) => string} */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.currentTarget).value;
}
