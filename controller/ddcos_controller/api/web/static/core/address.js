// The address after `#` says what is shown: a view with its choices, and at most one detail over it.

const DETAIL = ["box", "port", "server", "job", "revision"];

export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function href(at) {
  const given = Object.entries(at).filter(([, value]) => value);
  return `#${String(new URLSearchParams(given)).replaceAll("%3A", ":").replaceAll("%2F", "/")}`;
}

export const withoutDetail = (at) => Object.fromEntries(Object.entries(at).filter(([key]) => !DETAIL.includes(key)));

/** The present view, with other choices or another detail. */
export const over = (changes = {}) => href({ ...withoutDetail(here()), ...changes });

export const go = (address) => location.assign(address);

/** Adds no step to Back, and draws nothing. */
export const amend = (address) =>
  history.replaceState(null, "", address === "#" ? location.pathname + location.search : address);
