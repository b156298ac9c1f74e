// What every view may rely on: the latest `map` and `status`, and the token's rights. `session.js` keeps it current.

export const fabric = { map: null, status: null, caller: null };

/** The silent boxes that their neighbours show to be dead. */
export const deadBoxes = () => fabric.status.alarms
  .filter(({ kind, resource }) => kind === "box-down" && fabric.map.boxes[resource] === "stale")
  .map(({ resource }) => resource);

/** How many boxes are `down`, and how many only `silent`, as entries. */
export function silences() {
  const down = deadBoxes().length;
  return Object.entries({ down, silent: Math.max(0, fabric.status.stale.length - down) }).filter(([, number]) => number);
}
