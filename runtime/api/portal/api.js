// The public operations, over HTTP. The portal has no other way in.
import { queryString } from "./route.js";

const TOKEN = "stemma.token";

/** Who is signed in. Its events are "refused", when the token stops working, and "reach". */
export const session = Object.assign(new EventTarget(), { token: "", role: "", path: "/" });

const ROLES = ["read", "message", "admin"];
export const may = (role) => ROLES.indexOf(session.role) >= ROLES.indexOf(role);
/** Whether the token has no prefix, and so may see what concerns the whole server. */
export const seesAll = () => session.path === "/";
export const reaches = (path) => path.startsWith("/") && (seesAll() || `${path}/`.startsWith(`${session.path}/`));

export class Failure extends Error {
  /** `detail` is the error table, with all its fields. */
  constructor(detail, status) {
    super(detail.message ?? detail.code);
    Object.assign(this, { detail, status, code: detail.code });
  }
}

/** A number that JavaScript would print otherwise: an integer past 2^53, or a float such as 1.0. */
export class Exact {
  constructor(text) {
    this.text = text;
  }
  valueOf() {
    return Number(this.text);
  }
  toString() {
    return this.text;
  }
  toJSON() {
    return JSON.rawJSON(this.text);
  }
}

function keepExact(_key, value, { source }) {
  return Number.isInteger(value) && source !== String(value) ? new Exact(source) : value;
}

// A reviver makes parsing ten times slower, so it is left out where it would change nothing.
export const parse = (text) => JSON.parse(text, /\d{16}|\.0\b/.test(text) ? keepExact : undefined);

function announceReach(reached) {
  session.dispatchEvent(new CustomEvent("reach", { detail: reached }));
}

/** The answer as JSON text. `body` is JSON text too, and goes as it is. */
export async function askText(operation, options = {}, { body, signal } = {}) {
  const headers = { Authorization: `Bearer ${session.token}`, "Content-Type": "application/json" };
  let response, text;
  try {
    response = await fetch(`v1/${operation}${queryString(options)}`, { method: "POST", headers, body, signal });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    announceReach(false);
    throw new Failure({ code: "unavailable", message: "the server did not answer" }, 0);
  }
  announceReach(true);
  if (response.ok) return text;
  if (response.status === 401) session.dispatchEvent(new Event("refused"));
  const ours = response.headers.get("Content-Type") === "application/json"; // A proxy's page is not.
  const unknown = { code: "unavailable", message: `HTTP status ${response.status}` };
  throw new Failure((ours && parse(text).error) || unknown, response.status);
}

export const ask = async (...request) => parse(await askText(...request));

export const storedToken = () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);

export async function signIn(token, remember) {
  if (!/^[ -~]+$/.test(token)) throw new Failure({ code: "refused", message: "that is not a token" }, 401);
  session.token = token;
  Object.assign(session, await ask("whoami"));
  (remember ? localStorage : sessionStorage).setItem(TOKEN, token);
}

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
  Object.assign(session, { token: "", role: "", path: "/" });
}
