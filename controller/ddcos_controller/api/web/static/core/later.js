// Answers that take long, such as a job's verdict. A view draws without them, and again as each arrives.

import { now } from "./api.js";

const AT_ONCE = 2;
const MOST_KEPT = 500;
const RETRY_MS = 10_000;
const REST_FACTOR = 10;

const kept = new Map();
const asking = new Set();
/** Answers that go stale share one budget, so that twenty jobs load the controller no more than one. */
let bookedUntil = 0;

export const arrivals = new EventTarget();
export const forgetAnswers = () => kept.clear();

/** The last `{answer, error, at}`, or `{}`. It is asked again when `version` changes, or after `freshMs`. */
export function later(key, version, freshMs, ask) {
  const last = kept.get(key);
  const due = !last || last.version !== version || now() > last.until;
  if (due && !asking.has(key) && asking.size < AT_ONCE) fetchAnswer(key, version, freshMs, ask);
  return last ?? {};
}

async function fetchAnswer(key, version, freshMs, ask) {
  asking.add(key);
  const at = now();
  const result = await ask().then((answer) => ({ answer }), (error) => ({ error }));
  if (!result.error && freshMs < Infinity) bookedUntil = Math.max(bookedUntil, now()) + REST_FACTOR * (now() - at);
  const until = result.error ? now() + RETRY_MS : Math.max(now() + freshMs, bookedUntil);
  asking.delete(key);
  kept.delete(key);
  kept.set(key, { ...result, version, at, until });
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  arrivals.dispatchEvent(new Event("answer"));
}
