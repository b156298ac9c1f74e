// Changes of the intent: what is under way, the revisions, and what each one changed.

import { get } from "../core/api.js";
import { el } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { later } from "../core/later.js";
import { named } from "../core/names.js";
import { count, moment, plural } from "../core/words.js";
import { aside, card, empty, facts, pageOf, paged, section, table } from "../parts/blocks.js";
import { boxLink, revisionLink, several } from "../parts/links.js";
import { stateLabel } from "../parts/marks.js";
import { pendingBanner } from "../parts/pending.js";

const PER_PAGE = 50;
const LINE_KINDS = { "+": "ins", "-": "del", "@": "b" };

const newest = () => Math.max(fabric.status.revision, fabric.status.rollout.pending?.revision ?? 0);

function progress({ progress: { text, done, total } }) {
  const bar = el("progress", { "aria-label": "Progress", max: total || null, value: total ? done : null });
  return [bar, " ", el("bdi", text), total > 0 && `, ${count(done)} of ${count(total)}`];
}

function drawList([history, working], at) {
  const [revisions, pages] = paged(history.toReversed(), at, PER_PAGE);
  const behind = Object.entries(fabric.status.behind);
  return [
    working.length > 0 && card("Under way", null, table([
      ["Change", (job) => el("bdi", job.summary), "name.wraps"],
      ["By", (job) => el("bdi", job.user)],
      ["Since", (job) => moment(job.created)],
      ["Progress", progress, "wide"],
    ], working, { key: (job) => job.id })),
    behind.length > 0 && card("Boxes that are behind", null,
      el("p", several(behind, ([box, held]) => [boxLink(box), ` holds ${held}`], 24))),
    card("Revisions", pages, revisions.length
      ? table([
        ["Revision", (row) => revisionLink(row.revision), "name"],
        ["State", (row) => stateLabel(row.state)],
        ["Time", (row) => moment(row.time)],
        ["By", (row) => el("bdi", row.user)],
        ["Boxes", (row) => count(row.changed.length), "number"],
        ["Change", (row) => [el("bdi", row.message || named(row.summary)), aside(row.message && named(row.summary)), aside(row.reason)], "wide"],
      ], revisions)
      : empty("There is no intent yet.")),
  ];
}

async function readRevision({ revision }) {
  if (!/^[1-9]\d{0,8}$/.test(revision)) throw new Error("a revision is a number from 1");
  // Reverted revisions may be newer than the current one.
  const history = await get("history", { limit: Math.min(100_000, Math.max(0, newest() - revision) + PER_PAGE) });
  const entry = history.find((row) => row.revision === Number(revision));
  if (!entry) throw new Error(`there is no revision ${revision}`);
  return entry;
}

function difference(revision) {
  const { answer, error } = later(`diff ${revision}`, "", Infinity, () => get(`history/${revision}/diff`));
  if (!answer) return section("Intent", empty(el("bdi", error?.message ?? "Reading…")));
  return section(answer.base ? `Intent, against revision ${answer.base}` : "Intent",
    answer.lines.length
      ? el("pre.diff", answer.lines.map((line) => el(LINE_KINDS[line[0]] ?? "span", el("bdi", line))))
      : empty("The intent is the same. A key or a secret changed, or who owns an entry."),
    !answer.whole && empty("There is more. ", el("code", `ddcos intent ${revision}`), " prints the whole intent."));
}

const drawRevision = (entry) => [
  fabric.status.rollout.pending?.revision === entry.revision && pendingBanner(),
  facts({ State: stateLabel(entry.state), Time: moment(entry.time), By: entry.user, Change: named(entry.summary), Message: entry.message, Reason: entry.reason }),
  difference(entry.revision),
  section(`${plural(entry.changed.length, "box", "boxes")} changed`, el("p", several(entry.changed, (box) => boxLink(box), 48))),
];

export const changesView = {
  everyMs: 1000,
  read: (at) => Promise.all([get("history", { limit: Math.min(100_000, pageOf(at) * PER_PAGE + 1) }), get("jobs", { unfinished: true })]),
  draw: drawList,
};

export const revisionDetail = {
  everyMs: 1000,
  subject: (at) => at.revision,
  title: (at) => ["Revision ", el("bdi", at.revision)],
  read: readRevision,
  draw: drawRevision,
};
