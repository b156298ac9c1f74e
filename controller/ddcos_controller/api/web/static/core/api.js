// The REST API, and the token for it, which lives as long as the tab.

const KEY = "ddcos-token";
const PATIENCE_MS = 60_000;
const CLOCKS_AGREE_MS = 3000;

let aheadMs = 0;

/** By the controller's clock, which dates everything that it tells. */
export const now = () => Date.now() + aheadMs;

export class Unauthorised extends Error {}
export class Unanswered extends Error {}

export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value.trim()),
  forget: () => sessionStorage.removeItem(KEY),
};

/** Parameters that are undefined are left out. With no `signal` it waits as long as a change takes. */
export async function send(method, path, query = {}, body = undefined, signal = undefined) {
  if (!/^[ -~]+$/.test(token.get() ?? "")) throw new Unauthorised("a token is one line of ASCII");
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  let response, answer;
  try {
    response = await fetch(`api/v1/${path}?${new URLSearchParams(given)}`, {
      method,
      headers: { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
      cache: "no-store",
      signal,
    });
    answer = await (response.ok ? response.json() : response.json().catch(() => null));
  } catch {
    throw new Unanswered("the controller does not answer");
  }
  const ahead = new Date(response.headers.get("Date") ?? Date.now()) - Date.now();
  aheadMs = Math.abs(ahead) > CLOCKS_AGREE_MS ? ahead : 0;
  if (response.ok) return answer;
  const detail = answer?.detail ?? `the answer is HTTP ${response.status}`;
  throw response.status === 401 ? new Unauthorised(detail) : new Error(detail);
}

export const get = (path, query = {}, patienceMs = PATIENCE_MS) =>
  send("GET", path, query, undefined, AbortSignal.timeout(patienceMs));

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
