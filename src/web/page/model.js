import { bars, coverage } from "./charts.js";
import { html, modelLink, pill, section, table } from "./dom.js";
import { ago, brief, bytes, count, counted, newRows, pending, utc } from "./format.js";
import { graph, lineage } from "./graph.js";

const ROWS = { rows_inserted: "inserted", rows_updated: "updated", rows_deleted: "deleted", rows_rejected: "rejected" };

function summary(status, view, now) {
  const facts = {
    Kind: status.kind,
    Source: status.source,
    "Last run": status.last_status ? `${status.last_status} ${ago(status.last_run_at, now)}` : "never",
    "New rows": newRows(status, now),
    Version: status.version,
    "Present definition": status.mixed_since_version == null ? null
      : `from version ${status.mixed_since_version} on; older rows follow an earlier one`,
    Mark: status.mark || null,
    Pending: pending(status),
    "Log retained": status.retained_log_bytes == null ? null : bytes(status.retained_log_bytes),
  };
  const blocker = status.state === "blocked" ? `Not run: ${status.reason}` : null;
  return html("section", {},
    html("h1", {}, status.model, pill(status.state)),
    view.description && html("p", {}, view.description),
    html("dl", {}, Object.entries(facts).filter(([, value]) => value != null)
      .map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)))),
    [...new Set([status.error, blocker, status.source_error, ...view.faults])].filter(Boolean)
      .map((text) => html("pre", { class: "trouble" }, text)));
}

// With the days on which it did not run, which would otherwise not show.
function everyDay(days) {
  const DAY_MS = 86400000;
  const known = new Map(days.map((day) => [Math.floor(new Date(day.started_at) / DAY_MS), day]));
  const last = Math.max(...known.keys());
  const first = Math.max(Math.min(...known.keys()), last - 89);
  const none = { seconds: 0, ...Object.fromEntries(Object.keys(ROWS).map((field) => [field, 0])) };
  return Array.from({ length: last - first + 1 }, (_, i) =>
    ({ ...(known.get(first + i) ?? none), status: null, started_at: (first + i) * DAY_MS }));
}

function charts({ runs = [], days = [] }) {
  const pair = (rows, unit, labelOf) => [
    section("half", `Rows by ${unit}`, "", bars(rows, ROWS, labelOf, 2)),
    section("half", `Duration by ${unit}`, "", bars(rows, { seconds: "seconds" }, labelOf, 0.01)),
  ];
  return [
    runs.length > 0 && pair(runs, "run", (run) => utc(run.started_at)),
    days.length > 1 && pair(everyDay(days), "day", (day) => utc(day.started_at).slice(0, 10)),
  ].flat();
}

function runs(rows) {
  const number = (name, field) => [name, "number", (run) => count(run[field])];
  return section("tall", "Runs", "newest first", table(rows.toReversed(), [
    ["Started (UTC)", "short", (run) => utc(run.started_at)],
    ["Status", "", (run) => pill(run.status)],
    ["Refresh", "", (run) => run.strategy],
    ["Why", "long", (run) => (run.runs > 1 ? `${run.runs} runs; the last: ` : "") + brief(run.error ?? run.reason ?? "")],
    number("Read", "rows_read"), number("Inserted", "rows_inserted"), number("Updated", "rows_updated"),
    number("Deleted", "rows_deleted"), number("Unchanged", "rows_unchanged"), number("Rejected", "rows_rejected"),
    ["Seconds", "number", (run) => run.seconds.toFixed(2)],
    ["Version", "number", (run) => run.version],
  ]));
}

function quality({ rules = {}, quarantine }) {
  return [
    Object.keys(rules).length > 0 && section("", "Rules", "over all logged runs", table(Object.entries(rules), [
      ["Constraint or audit", "", ([name]) => name],
      ["Rows that broke it", "number", ([, rows]) => count(rows)],
    ])),
    quarantine?.count > 0 && section("tall", "Quarantined rows",
      `the newest of ${counted(quarantine.count, "row")} in ${quarantine.table}`, table(quarantine.rows, [
        ["Reason", "long", (row) => row[0]], ["Record", "code", (row) => row[1]], ["Place", "long", (row) => row[2]],
      ])),
  ];
}

function stored({ columns, versions, schema_changes: changes = [] }) {
  return [
    columns && section("half tall", "Columns", "", table(columns, [["Name", "long", (c) => c[0]], ["Type", "code", (c) => c[1]]])),
    versions && section("half tall", "Versions", "newest first", table(versions, [
      ["Version", "", (v) => v.version],
      ["Committed (UTC)", "short", (v) => (typeof v.time_ms === "number" ? utc(v.time_ms) : "")],
      ["Operation", "", (v) => v.operation],
      ["Files", "number", (v) => `+${v.files_added} −${v.files_removed}`],
    ])),
    changes.length > 0 && section("tall", "Schema changes", "", table(changes.toReversed(), [
      ["Run (UTC)", "short", (run) => utc(run.started_at)], ["Version", "", (run) => run.version],
      ["Change", "long", (run) => run.schema_change],
    ])),
  ];
}

function columnLineage({ lineage: columns, lineage_fault: fault }, models) {
  const isModel = (name) => models.some(({ model }) => model === name);
  const list = (refs) => html("div", {}, (refs ?? []).map(({ model, text }) =>
    html("div", {}, isModel(model) ? [modelLink(model), text.slice(model.length)] : text)));
  return columns && section("tall", "Column lineage", fault ? brief(fault) : "", table(columns, [
    ["Made from", "long", (c) => list(c.from)], ["Column", "code", (c) => c.column], ["Feeds", "long", (c) => list(c.to)],
  ]));
}

export function modelPage({ models, now_ms: now }, view) {
  const related = lineage(models, [view.model]);
  return [
    summary(models.find(({ model }) => model === view.model), view, now),
    related.size > 1 && section("tall", "Lineage", "",
      graph(models.filter(({ model }) => related.has(model)), (name) => (name === view.model ? "current" : ""))),
    view.intervals?.length > 0 && section("", "Intervals", "", coverage(view.intervals)),
    ...charts(view),
    view.runs?.length > 0 && runs(view.runs),
    ...quality(view),
    section("tall", "Definition", view.file, html("pre", {}, view.text)),
    columnLineage(view, models),
    ...stored(view),
  ];
}
