// The REST API, and the token for it, which lives as long as the tab.

const KEY = "ddcos-token";
const PATIENCE_MS = 10_000;

const CLOCKS_AGREE_MS = 3000;

let aheadMs = 0;

/** By the controller's clock, which dates everything that it tells. */
export const now = () => Date.now() + aheadMs;

export class Unauthorised extends Error {}

export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value.trim()),
  forget: () => sessionStorage.removeItem(KEY),
};

export async function get(path, query = {}) {
  if (!/^[ -~]+$/.test(token.get() ?? "")) throw new Unauthorised("a token is one line of ASCII");
  let response;
  try {
    response = await fetch(`api/v1/${path}?${new URLSearchParams(query)}`, {
      headers: { Authorization: `Bearer ${token.get()}` },
      cache: "no-store",
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
  } catch {
    throw new Error("the controller does not answer");
  }
  const ahead = new Date(response.headers.get("Date") ?? Date.now()) - Date.now();
  aheadMs = Math.abs(ahead) > CLOCKS_AGREE_MS ? ahead : 0;
  if (response.ok) return response.json();
  const detail = (await response.json().catch(() => null))?.detail ?? `the answer is HTTP ${response.status}`;
  throw response.status === 401 ? new Unauthorised(detail) : new Error(detail);
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
