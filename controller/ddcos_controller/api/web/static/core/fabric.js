// What every view may rely on: the latest `map` and `status`, and the token's rights. `session.js` keeps it current.

export const fabric = { map: null, status: null, caller: null };
