// The site's host names. The page goes by slots, and names a box only as it shows it.

let bySlot = new Map();

/** Says whether they differ from those known so far. */
export function setHostnames(names) {
  const before = JSON.stringify([...bySlot]);
  bySlot = new Map(Object.entries(names));
  return before !== JSON.stringify([...bySlot]);
}

export const hostname = (slot) => bySlot.get(slot) ?? slot;

export const named = (text) => text.replace(/\b(nc[pf]|spine)-\d+-\d+\b/g, hostname);

/** The slot of a host name, with or without its domain; any other name in lower case. */
export function slotOf(name) {
  const among = (form) => [...bySlot].filter(([, each]) => form(each.toLowerCase()) === name.toLowerCase());
  const found = [among((each) => each), among((each) => each.split(".")[0])].find((some) => some.length === 1);
  return found?.[0][0] ?? name.toLowerCase();
}

export const isSlot = (name) => /^(nc[pf]|spine)-\d+-\d+$/.test(name);
