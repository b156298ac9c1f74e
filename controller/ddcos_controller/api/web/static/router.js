// Shows what the address names: a view, and a detail over it.

import { go, here, href, over, withoutDetail } from "./core/address.js";
import { byId, el, show } from "./core/dom.js";
import { fabric } from "./core/fabric.js";
import { arrivals } from "./core/later.js";
import { isSlot, slotOf } from "./core/names.js";
import { Panel } from "./core/panel.js";
import { count } from "./core/words.js";
import { borderView } from "./views/border.js";
import { boxDetail } from "./views/box.js";
import { changesView, revisionDetail } from "./views/changes.js";
import { historyView } from "./views/history.js";
import { jobDetail, jobsView } from "./views/jobs.js";
import { showMap } from "./views/map.js";
import { searchView } from "./views/search.js";
import { serverDetail } from "./views/server.js";
import { serversView } from "./views/servers.js";
import { workView } from "./views/work.js";

const VIEWS = new Map(Object.entries({
  servers: serversView, jobs: jobsView, changes: changesView, work: workView, border: borderView, history: historyView, search: searchView,
}));
const TABS = { "": "Fabric", servers: "Servers", jobs: "Jobs", changes: "Changes", work: "Work orders", border: "Border", history: "History" };
const DETAILS = { server: serverDetail, box: boxDetail, job: jobDetail, revision: revisionDetail };

const [main, detail] = ["view", "detail-content"].map((id) => new Panel(byId(id)));
let shownView;

export const onFirstView = () => !VIEWS.has(here().view);

export function showTabs() {
  const { alarms, jobs } = fabric.status;
  const badges = { "": [alarms.length, "bad", "alarms"], jobs: [jobs, "quiet", "running"] };
  const badge = ([number, tone, what] = []) => number > 0 && el(`span.badge.${tone}`, ` ${count(number)}`, el("span.unseen", ` ${what}`));
  const current = onFirstView() ? "" : here().view;
  show(byId("views"), Object.entries(TABS).map(([view, title]) =>
    el("a", { href: href({ view }), "aria-current": view === current && "page" }, title, badge(badges[view]))));
}

function showDetail(at) {
  // `box` takes whatever a command takes there.
  if (at.box && !isSlot(slotOf(at.box))) at = { server: at.box };
  const view = DETAILS[Object.keys(DETAILS).find((key) => at[key])] ?? null;
  detail.open(view, at);
  if (!view) return byId("detail").close();
  show(byId("detail-name"), view.title(at));
  byId("close-detail").href = over();
  if (!byId("detail").open) byId("detail").showModal();
  byId("detail").scrollTop = 0;
  byId("close-detail").focus();
}

export function route() {
  const at = here();
  const view = href(withoutDetail(at));
  byId("action").close();
  byId("fabric").hidden = !onFirstView();
  if (view !== shownView) main.open(VIEWS.get(at.view) ?? null, at);
  if (onFirstView()) showMap();
  shownView = view;
  showTabs();
  showDetail(at);
}

export function stopViews() {
  shownView = undefined;
  [main, detail].forEach((panel) => panel.open(null));
  ["action", "detail"].forEach((id) => byId(id).close());
}

export const refreshViews = () => [detail, main].forEach((panel) => panel.refresh());

export function startRouter() {
  arrivals.addEventListener("answer", () => [detail, main].forEach((panel) => panel.redraw()));
  byId("detail").addEventListener("close", () => fabric.status && !byId("detail").open && href(here()) !== over() && go(over()));
  byId("detail").addEventListener("click", (event) => {
    // The second click of a double click was meant for what opened this.
    if (event.detail > 1) {
      event.preventDefault();
      event.stopPropagation();
    } else if (event.target === byId("detail")) go(over());
  });
  byId("view").addEventListener("submit", (event) => {
    event.preventDefault();
    go(over({ page: null, ...Object.fromEntries(new FormData(event.target)) }));
  });
}
