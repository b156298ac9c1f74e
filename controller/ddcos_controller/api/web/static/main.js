// Starts the page.

import { amend, here, href } from "./core/address.js";
import { token } from "./core/api.js";
import { byId } from "./core/dom.js";
import { fabric } from "./core/fabric.js";
import { startActions } from "./parts/action-dialog.js";
import { showPending } from "./parts/pending.js";
import { refreshViews, route, startRouter } from "./router.js";
import { follow, signOut } from "./session.js";
import { startMap } from "./views/map.js";
import { find } from "./views/search.js";

const TICK_MS = 500;

/** A token in the fragment never reaches a server's log, and is taken out of the address at once. */
function takeToken() {
  const { token: given, ...rest } = here();
  if (given === undefined) return false;
  token.set(given);
  amend(href(rest));
  follow();
  return true;
}

function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    const value = event.target.elements[0].value.trim();
    if (value) act(value);
    event.target.reset();
  });
}

function setTheme(theme) {
  document.documentElement.dataset.theme = byId("theme").value = theme;
  localStorage.setItem("ddcos-theme", theme);
}

onSubmit("sign-in", (value) => {
  token.set(value);
  follow();
});
onSubmit("find", find);
byId("theme").addEventListener("change", (event) => setTheme(event.target.value));
byId("sign-out").addEventListener("click", () => signOut());
addEventListener("hashchange", () => takeToken() || (fabric.status && route()));
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input") || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  byId("find").elements.q.focus();
});
setInterval(() => fabric.status && showPending(), TICK_MS);

setTheme(localStorage.getItem("ddcos-theme") ?? "");
startMap();
startRouter();
startActions(refreshViews);
if (!takeToken()) (token.get() ? follow : signOut)();
