// The server's public endpoints. The token lives in this tab's session storage, and travels only as a bearer token.

const TOKEN = "berth-token";
const RECONNECT_MS = 1000;

/** The position of this tab's last command, which its queries wait for. */
let written = 0;

export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const isSignedIn = () => sessionStorage.getItem(TOKEN) !== null;
export const signOut = () => sessionStorage.removeItem(TOKEN);
/** @type {(token: string) => void} */
export const signIn = (token) => sessionStorage.setItem(TOKEN, token);

/** @type {(code: string) => Promise<void>} */
export async function redeem(code) {
  signIn((await post("v1/sign-in/token", { code })).token);
}

/**
 * Asks for `fields`, in which `$at` and the given variables may be used.
 * @template T
 * @param {string} fields
 * @param {number | null} at
 * @param {Record<string, string | null>} [texts]
 * @returns {Promise<T>}
 */
export async function query(fields, at, texts = {}) {
  const declared = Object.keys(texts).map((name) => `$${name}: String${texts[name] === null ? "" : "!"}`);
  if (fields.includes("$at")) declared.push("$at: Moment");
  const text = declared.length ? `query(${declared.join(", ")}) { ${fields} }` : `{ ${fields} }`;
  const headers = { "Berth-Min-Position": String(written) };
  const answer = await post("graphql", { query: text, variables: { ...texts, at } }, headers);
  if (answer.errors) throw new Refusal(404, answer.errors[0].message);
  return answer.data;
}

/** @type {(name: string, body: object) => Promise<void>} */
export async function command(name, body) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  written = (await post(`v1/commands/${name}`, body, { "Idempotency-Key": key })).position;
}

/**
 * Gives a task's lines as they come, a batch at a time.
 * @type {(allocation: string, task: string, signal: AbortSignal) => AsyncGenerator<OutputLine[]>}
 */
export async function* output(allocation, task, signal) {
  const path = `v1/output/${allocation}/${encodeURIComponent(task)}?stream=both&follow=true&tail=500&format=json`;
  const reader = (await send(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    yield lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}

/**
 * Calls `moved` with each new position of the views, and with null while the server is out of reach.
 * @type {(moved: (position: number | null) => void) => void}
 */
export function follow(moved) {
  const address = new URL("graphql", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  const socket = new WebSocket(address, "graphql-transport-ws");
  /** @type {(message: object) => void} */
  const tell = (message) => socket.send(JSON.stringify(message));
  socket.onopen = () => tell({ type: "connection_init", payload: { token: sessionStorage.getItem(TOKEN) } });
  socket.onmessage = ({ data }) => {
    const { type, payload } = JSON.parse(data);
    if (type === "connection_ack") tell({ type: "subscribe", id: "1", payload: { query: "subscription { position }" } });
    if (type === "next") moved(payload.data.position);
    if (type === "error") socket.close();
  };
  socket.onclose = () => {
    // The server that comes back may have an older log.
    written = 0;
    moved(null);
    setTimeout(() => isSignedIn() && follow(moved), RECONNECT_MS);
  };
}

/** @param {string} path @param {object} body @param {Record<string, string>} [headers] */
async function post(path, body, headers) {
  const request = { method: "POST", body: JSON.stringify(body) };
  return (await send(path, request, { ...headers, "Content-Type": "application/json" })).json();
}

/** @type {(path: string, request: RequestInit, headers?: Record<string, string>) => Promise<Response>} */
async function send(path, request, headers = {}) {
  if (isSignedIn()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const response = await fetch(path, { ...request, headers, credentials: "omit" }).catch(() => {
    throw new Refusal(0, "the server does not answer");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.detail ?? `the server answered ${response.status}`);
}
