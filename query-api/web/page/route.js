// The address's fragment, like `#/jobs/web?at=12`, holds all that is needed to show a view again.

/** @typedef {Record<string, string | number | null>} Changes */

/** @returns {Route} */
export function currentRoute() {
  const [path = "", search] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/);
  const [section = "", name] = path.split(/\/(.*)/);
  const parameters = new URLSearchParams(search);
  const at = /^\d+$/.test(parameters.get("at") ?? "") ? Number(parameters.get("at")) : null;
  return { section, name: name ? decode(name) : null, at, get: (key) => parameters.get(key) || null };
}

/**
 * The address of another view, at the moment that is shown now.
 * @type {(section: string, name?: string | null, parameters?: Changes) => string}
 */
export function address(section, name = null, parameters = {}) {
  const path = name === null ? section : `${section}/${encodeURIComponent(name)}`;
  return withParameters(`#/${path}`, "", { at: currentRoute().at, ...parameters });
}

/**
 * The address of this view, with some parameters changed.
 * @type {(changes: Changes) => string}
 */
export function amended(changes) {
  const [path, search] = location.hash.split(/\?(.*)/);
  return withParameters(path || "#/", search, changes);
}

/**
 * Changes parameters without a step in the browser's history.
 * @type {(changes: Changes) => void}
 */
export function amend(changes) {
  location.replace(amended(changes));
}

/** @type {(path: string, search: string | undefined, changes: Changes) => string} */
function withParameters(path, search, changes) {
  const parameters = new URLSearchParams(search);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") parameters.delete(key);
    else parameters.set(key, String(value));
  }
  return parameters.size ? `${path}?${parameters}` : path;
}

/** @type {(text: string) => string} */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
