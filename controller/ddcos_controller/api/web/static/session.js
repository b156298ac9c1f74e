// From signing in to signing out: keeps `fabric`, and the parts that are always there, in step with the controller.

import { Unauthorised, get, now, pause, token } from "./core/api.js";
import { byId, el, show } from "./core/dom.js";
import { fabric } from "./core/fabric.js";
import { forgetAnswers } from "./core/later.js";
import { setHostnames } from "./core/names.js";
import { clock, zone } from "./core/words.js";
import { mark } from "./parts/marks.js";
import { showPending } from "./parts/pending.js";
import { showVerdict, verdict } from "./parts/verdict.js";
import { onFirstView, route, showTabs, stopViews } from "./router.js";
import { showMap } from "./views/map.js";
import { showCleared, showOverview } from "./views/overview.js";

/** However much is changing, the controller gets this many times as long as its answers took. */
const REST_FACTOR = 2;
const LEAST_REST_MS = 200;
const RETRY_MS = 2000;
const HISTORY_MS = 30_000;
const PATIENCE_MS = 10_000;

let session = 0;

function begin(signedIn) {
  Object.assign(fabric, { map: null, status: null, caller: null });
  stopViews();
  forgetAnswers();
  byId("sign-in").hidden = signedIn;
  byId("find").hidden = byId("sign-out").hidden = byId("views").hidden = !signedIn;
  byId("content").hidden = byId("lost").hidden = true;
  return ++session;
}

export function signOut(reason) {
  begin(false);
  token.forget();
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
  show(
    byId("contact"),
    el("span.state", error ? [mark("unknown"), "no contact"] : [mark("up"), `live ${clock(heard)} ${zone(heard)}`]),
    fabric.caller && el("bdi.caller", `${fabric.caller.name} (${fabric.caller.role})`),
  );
  if (!error) return;
  show(byId("lost"), `No news: ${error.message}. `, heard && `What you see is from ${clock(heard)}. `, "Trying again.");
  showVerdict(["quiet", "Unknown", "The controller does not answer"], fabric.status?.name);
}

function showFabric(map, status, congestion) {
  const first = !fabric.status;
  Object.assign(fabric, { map, status });
  const renamed = setHostnames(map.hostnames);
  show(byId("fabric-name"), status.name);
  showVerdict(verdict(status, congestion.total), status.name);
  showPending();
  showTabs();
  showOverview(status, congestion);
  byId("content").hidden = false;
  if (first || (renamed && !byId("action").open)) route();
  else if (onFirstView()) showMap();
}

export async function follow() {
  const mine = begin(true);
  const ask = async (path, query) => {
    const answer = await get(path, query, PATIENCE_MS);
    if (mine !== session) throw new Error("another session has begun");
    return answer;
  };
  let [after, heard, historyAt, alarmKeys] = [undefined, null, -Infinity, ""];
  while (mine === session) {
    try {
      fabric.caller ??= await ask("whoami");
      const map = await ask("map", { after });
      const began = performance.now();
      const [status, congestion] = await Promise.all([ask("status"), ask("congestion")]);
      const restMs = Math.max(LEAST_REST_MS, REST_FACTOR * (performance.now() - began));
      after = map.version;
      showFabric(map, status, congestion);
      showContact((heard = now()));
      const keys = status.alarms.map((alarm) => alarm.kind + alarm.resource).join();
      if (onFirstView() && (keys !== alarmKeys || performance.now() - historyAt > HISTORY_MS)) {
        showCleared((await ask("show/alarms", { since: "1h" })).items);
        [alarmKeys, historyAt] = [keys, performance.now()];
      } else if (!onFirstView()) historyAt = -Infinity;
      await pause(Math.min(restMs, PATIENCE_MS));
    } catch (error) {
      if (mine !== session) return;
      if (error instanceof Unauthorised) return signOut(`Refused: ${error.message}.`);
      after = undefined;
      showContact(heard, error);
      await pause(RETRY_MS);
    }
  }
}
