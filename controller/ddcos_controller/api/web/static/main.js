// Starts the page, and keeps it in step with the controller.

import { Unauthorised, get, pause, token } from "./api.js";
import { openBox } from "./box.js";
import { byId, el, show } from "./dom.js";
import { showAlarms, showCleared, showCongestion, showHealth, showVerdict } from "./health.js";
import { showMap, startMap } from "./map.js";
import { slotOf } from "./names.js";
import { clock, mark } from "./words.js";

/** However fast the fabric changes, a tab asks no more often than this. */
const REST_MS = 300;
const RETRY_MS = 2000;
const HISTORY_MS = 30_000;

let session = 0;

const fragment = () => new URLSearchParams(location.hash.slice(1));

function setFragment(parameters) {
  const text = String(parameters);
  history.replaceState(null, "", location.pathname + location.search + (text && `#${text}`));
}

function setSignedIn(signedIn) {
  byId("sign-in").hidden = signedIn;
  byId("find").hidden = byId("sign-out").hidden = !signedIn;
}

function signOut(reason) {
  session++;
  token.forget();
  openBox(null);
  setSignedIn(false);
  document.querySelector("main").hidden = byId("lost").hidden = true;
  document.title = "ddcos";
  show(byId("contact"));
  show(byId("fabric-name"));
  show(byId("refusal"), reason);
  byId("token").focus();
}

/** An old picture must never pass for the present. */
function showContact(heard, error) {
  document.body.classList.toggle("lost", Boolean(error));
  byId("lost").hidden = !error;
  show(byId("contact"), el("span.state", error ? [mark("unknown"), "no contact"] : [mark("up"), `live ${clock(heard)}`]));
  if (!error) return;
  show(byId("lost"), `No news: ${error.message}. `, heard && `What you see is from ${clock(heard)}. `, "Trying again.");
  showVerdict("quiet", "Unknown", "The controller does not answer", byId("fabric-name").textContent);
}

async function follow() {
  const mine = ++session;
  const ask = async (...request) => {
    const answer = await get(...request);
    if (mine !== session) throw new Error("another session has begun");
    return answer;
  };
  let [after, heard, historyAt, alarmKeys] = [{}, null, -Infinity, ""];
  setSignedIn(true);
  while (mine === session) {
    try {
      const map = await ask("map", after);
      after = { after: map.version };
      showMap(map);
      const [status, congestion] = await Promise.all([ask("status"), ask("congestion")]);
      showHealth(status, congestion.total);
      showAlarms(status);
      showCongestion(congestion, status.stale.length);
      showContact((heard = Date.now()));
      document.querySelector("main").hidden = false;
      const keys = status.alarms.map((alarm) => alarm.kind + alarm.resource).join();
      if (keys !== alarmKeys || performance.now() - historyAt > HISTORY_MS) {
        showCleared((await ask("show/alarms", { since: "1h" })).items);
        [alarmKeys, historyAt] = [keys, performance.now()];
      }
      await pause(REST_MS);
    } catch (error) {
      if (mine !== session) return;
      if (error instanceof Unauthorised) return signOut(`Refused: ${error.message}.`);
      after = {};
      showContact(heard, error);
      await pause(RETRY_MS);
    }
  }
}

/** A token in the fragment never reaches a server's log, and is taken out of the address at once. */
function readFragment() {
  const parameters = fragment();
  if (parameters.has("token")) {
    token.set(parameters.get("token"));
    parameters.delete("token");
    setFragment(parameters);
    follow();
  }
  if (token.get()) openBox(parameters.get("box"));
}

function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act(event.target.elements[0].value.trim());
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
  readFragment();
});
onSubmit("find", (value) => {
  const slot = slotOf(value.split(":")[0]);
  if (value) location.hash = new URLSearchParams({ box: (/^(nc[pf]|spine)-/i.test(slot) ? slot : value).toLowerCase() });
});
byId("theme").addEventListener("change", (event) => setTheme(event.target.value));
byId("sign-out").addEventListener("click", () => signOut());
byId("close-box").addEventListener("click", () => byId("box").close());
byId("box").addEventListener("click", (event) => event.target === byId("box") && byId("box").close());
byId("box").addEventListener("close", () => {
  if (byId("box").open) return;
  setFragment("");
  openBox(null);
});
addEventListener("hashchange", readFragment);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input") || byId("box").open) return;
  event.preventDefault();
  byId("find-box").focus();
});

setTheme(localStorage.getItem("ddcos-theme") ?? "");
startMap();
if (!fragment().has("token")) (token.get() ? follow : signOut)();
readFragment();
