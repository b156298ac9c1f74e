// A scheduler's jobs, running and recent, each with what `diagnose` says of its run.

import { get, now } from "../core/api.js";
import { el } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { later } from "../core/later.js";
import { compact, lasted, moment, plural, sentence } from "../core/words.js";
import { card, empty, facts, notes, paged, prose, section, table, tableSection } from "../parts/blocks.js";
import { boxLink, jobLink, serverLink, several } from "../parts/links.js";
import { legend, stateLabel } from "../parts/marks.js";
import { axis, timeline, toMs } from "../parts/timeline.js";

const RECENT = 100;
const PER_PAGE = 20;
const MOST_SERVERS = 64;
const FRESH_MS = 15_000;
/** A box's last counters may arrive this long after a job has ended. */
const SETTLED_MS = 120_000;

/** Only a job's last run can be diagnosed by its id. */
const lastRuns = (jobs) => [...new Map(jobs.map((job) => [job.id, job])).values()];

function diagnosis(job) {
  const alarms = job.ended ? [] : fabric.status.alarms.filter((alarm) => alarm.jobs.includes(job.id));
  const version = JSON.stringify([job.run, job.ended, alarms.map(({ kind, resource }) => kind + resource)]);
  const settled = job.ended && now() - toMs(job.ended) > SETTLED_MS;
  return later(`job ${job.id}`, version, settled ? Infinity : FRESH_MS, () => get("diagnose", { job: job.id, sampled: true }));
}

const verdict = ({ answer, error }) => (answer || error ? stateLabel(answer?.verdict ?? "unknown") : el("span.quiet", "checking…"));
const spanOf = (job, finding) => ["down", finding.first, finding.ongoing ? job.ended : finding.last];
const ran = (job) => `${moment(job.started)}, ${job.ended ? "for" : "running for"} ${lasted(job.started, job.ended)}`;

function drawList(all, at) {
  const sorted = lastRuns(all).sort((one, other) => !other.ended - !one.ended || toMs(other.ended ?? other.started) - toMs(one.ended ?? one.started));
  const [jobs, pages] = paged(sorted, at, PER_PAGE);
  if (!jobs.length) return card("Jobs", null, empty("No scheduler has told of a job yet. ", el("code", "ddcos allocation start"), " does."));
  const range = [Math.min(...jobs.map((job) => toMs(job.started))), Math.max(...jobs.map((job) => toMs(job.ended)))];
  const findings = (job) => diagnosis(job).answer?.findings ?? [];
  const causes = (job) => [...new Set(findings(job).map(({ cause }) => cause))].join(", ");
  const running = sorted.filter((job) => !job.ended).length;
  return card("Jobs", el("ul.legend", { "aria-label": "Legend" }, el("li.state", el("span.run-mark"), "run"), legend({ down: "finding" })),
    el("div.tools", el("p", `${plural(running, "job")} running`, sorted.length > running && `, and the last ${sorted.length - running} to end`, "."), pages),
    table([
      ["Job", (job) => jobLink(job.id), "name"],
      ["Verdict", (job) => [verdict(diagnosis(job)), el("span.aside", causes(job))]],
      ["Servers", (job) => [job.hosts.length, job.isolated && ", isolated"]],
      ["Started", ran, "wide"],
      ["Timeline", (job) => timeline(range, [["run", job.started, job.ended], ...findings(job).map((each) => spanOf(job, each))]), "wide.time"],
    ], jobs),
    el("div.under-time", axis(range)));
}

function drawJob(job) {
  const found = diagnosis(job);
  const { findings = [], drops = [], notes: doubts = [] } = found.answer ?? {};
  const range = [toMs(job.started), toMs(job.ended)];
  const finding = (each) => el("li", { "data-key": each.cause + each.resource },
    el("span.kind.bad", each.cause), boxLink(each.resource), each.host && serverLink(each.host),
    el("time.quiet", `${moment(each.first)} to ${each.ongoing && !job.ended ? "now" : moment(each.last)}`),
    timeline(range, [["run", job.started, job.ended], spanOf(job, each)]),
    each.evidence.map((line) => el("p", prose(sentence(line)))),
    each.cause === "incast" && el("p", "Senders: ", several(each.related, (box) => boxLink(box))),
    el("p.quiet", prose(sentence(each.fix))));
  return [
    facts({
      Verdict: [verdict(found), found.at && el("span.quiet", ` at ${moment(found.at)}`)],
      Started: ran(job),
      By: job.user,
      Isolated: job.isolated ? ["yes", job.uses.length > 0 && `, and uses ${job.uses.join(", ")}`] : "no",
    }),
    notes([found.error?.message, ...doubts].filter(Boolean), found.error || found.answer?.verdict === "unknown" ? "warn" : "quiet"),
    findings.length > 0 && section("Findings", axis(range), el("ul.alarms", findings.map(finding))),
    tableSection("Drops", [
      ["Box", (row) => boxLink(row.box), "name"],
      ["Reason", (row) => el("bdi", row.reason), "wide"],
      ["Count", (row) => compact(row.count), "number"],
    ], drops),
    section(plural(job.hosts.length, "server"), el("p", several(job.hosts, serverLink, MOST_SERVERS))),
    empty("By command: ", el("code", el("bdi", `ddcos diagnose --job ${job.id}`))),
  ];
}

export const jobsView = { read: () => get("allocations", { ended: RECENT }), draw: drawList };

export const jobDetail = {
  subject: (at) => at.job,
  title: (at) => ["Job ", el("bdi", at.job)],
  read: (at) => get(`allocations/${encodeURIComponent(at.job)}`),
  draw: drawJob,
};
