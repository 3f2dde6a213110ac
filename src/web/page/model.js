import { INTERVAL_STYLES, bars, coverage } from "./charts.js";
import { html } from "./dom.js";
import { ago, bytes, count, counted, newRows, pending, troubles, utc } from "./format.js";
import { graph, lineage } from "./graph.js";
import { breakable, modelLink, noted, paged, pager, pill, pills, section, table, value } from "./parts.js";

const ROWS = { rows_inserted: "inserted", rows_updated: "updated", rows_deleted: "deleted", rows_rejected: "rejected" };

function summary(status, view, now) {
  const event = (run) => run && noted(ago(run.time_ms, now), run.text);
  const facts = {
    Kind: status.kind,
    Source: status.source,
    Rows: status.live_rows == null ? null : count(status.live_rows),
    Size: status.live_bytes == null ? null : noted(bytes(status.live_bytes), `${bytes(status.total_bytes)} in its folder`),
    Version: status.version,
    "Last run": status.last_status ? `${status.last_status} ${ago(status.last_run_at, now)}` : "never",
    "New rows": newRows(status, now),
    "Present definition": status.mixed_since_version == null ? null
      : `from version ${status.mixed_since_version} on; older rows follow an earlier one`,
    Mark: status.mark || null,
    Pending: pending(status),
    "Log retained": status.retained_log_bytes == null ? null : bytes(status.retained_log_bytes),
    "Last load": event(view.last_load),
    "Last recomputation": event(view.last_recomputation),
  };
  return html("section", {},
    html("h1", {}, breakable(status.model), pills(status)),
    view.description && html("p", {}, view.description),
    html("dl", {}, Object.entries(facts).filter(([, fact]) => fact != null)
      .map(([name, fact]) => html("div", { "data-key": name }, html("dt", {}, name), html("dd", {}, fact)))),
    [...new Set([...troubles(status, now), ...(view.faults ?? [])])].map((text) => html("pre", { class: "trouble" }, text)));
}

function intervals({ intervals: ranges = [] }) {
  const sorted = ranges.toSorted((a, b) => a.start_ms - b.start_ms);
  const gaps = ranges.filter((range) => range.state === "missing").length;
  const [shown, pages] = paged("intervals", sorted.toReversed(), 30);
  return ranges.length > 0 && section("", "Intervals", [`${counted(gaps, "gap")}, newest first`, pages],
    coverage(sorted),
    html("div", { class: "legend" }, shown.map((range) =>
      html("small", { class: INTERVAL_STYLES[range.state] }, `${range.state}: ${range.text}`))));
}

// With the days on which it did not run, which would otherwise not show.
function everyDay(days) {
  const DAY_MS = 86400000;
  const known = new Map(days.map((day) => [Math.floor(new Date(day.started_at) / DAY_MS), day]));
  const last = Math.max(...known.keys());
  const first = Math.min(...known.keys());
  const none = { seconds: 0, ...Object.fromEntries(Object.keys(ROWS).map((field) => [field, 0])) };
  return Array.from({ length: last - first + 1 }, (_, i) =>
    ({ ...(known.get(first + i) ?? none), status: null, started_at: (first + i) * DAY_MS }));
}

function charts({ charted_runs: runs = [], days = [] }) {
  const pair = (rows, unit, note, labelOf) => [
    section("half", `Rows by ${unit}`, note(rows.length), bars(rows, ROWS, labelOf, 2)),
    section("half", `Duration by ${unit}`, note(rows.length), bars(rows, { seconds: "seconds" }, labelOf, 0.01)),
  ];
  return [
    runs.length > 0 && pair(runs, "run", (n) => `the last ${count(n)} that had work`, (run) => utc(run.started_at)),
    days.length > 1 && pair(everyDay(days), "day", (n) => `the last ${count(n)}`, (day) => utc(day.started_at).slice(0, 10)),
  ];
}

function runList({ runs = [], runs_page: page }) {
  const number = (name, field) => [name, "number", (run) => run.has_worked && count(run[field])];
  const repeats = (run) => run.runs > 1
    && `${count(run.runs)} ${run.status === "unchanged" && !run.has_worked ? "idle runs" : "runs"} since ${utc(run.first_started_ms)}`;
  return runs.length > 0 && section("", "Runs", ["newest first", pager("runs", page)], table(runs.toReversed(), [
    ["Started (UTC)", "time", (run) => utc(run.started_at)],
    ["Status", "", (run) => noted(pill(run.status), run.has_worked && run.strategy)],
    ["Why", "long wide", (run) => noted(run.error ?? run.reason, repeats(run))],
    number("Read", "rows_read"), number("Inserted", "rows_inserted"), number("Updated", "rows_updated"),
    number("Deleted", "rows_deleted"), number("Unchanged", "rows_unchanged"), number("Rejected", "rows_rejected"),
    ["Seconds", "number", (run) => run.seconds.toFixed(2)],
    ["Version", "number", (run) => run.version],
  ], (run) => run.first_started_ms));
}

function quality({ rules = {}, quarantine }) {
  return [
    Object.keys(rules).length > 0 && section("", "Rules", "over all logged runs; a row that is checked again counts once",
      table(Object.entries(rules), [
        ["Constraint or audit", "", ([name]) => name],
        ["Rows that broke it", "number", ([, rows]) => count(rows)],
      ])),
    quarantine?.page.total > 0 && section("tall", "Quarantined rows",
      [`${counted(quarantine.page.total, "row")} in ${quarantine.table}, newest first`, pager("quarantine", quarantine.page)],
      table(quarantine.rows, [
        ["Reason", "long", (row) => value(row[0])],
        ["Record", "code long wide", (row) => value(row[1])],
        ["Place", "long", (row) => value(row[2])],
      ])),
  ];
}

function sampleRows({ sample }, { live_rows: total }) {
  if (!(sample?.rows.length > 0)) return null;
  const note = total >= sample.rows.length ? `${sample.rows.length} of ${counted(total, "row")}` : counted(sample.rows.length, "row");
  return section("tall", "Sample", note, table(sample.rows, sample.columns.map((name, i) =>
    [name, "", (row) => html("div", { class: "code value" }, value(row[i]))])));
}

const definition = ({ file, text }) => text != null && section("tall", "Definition", file,
  html("ol", { class: "code lines" }, text.replace(/\r?\n$/, "").split(/\r?\n/).map((line) => html("li", {}, line))));

function stored({ columns, versions, versions_page: page, schema_changes: changes = [] }) {
  return [
    columns && section("half tall", "Columns", counted(columns.length, "column"),
      table(columns, [["Name", "name", (c) => breakable(c[0])], ["Type", "code long", (c) => c[1]]])),
    versions && section("half", "Versions", ["newest first", pager("versions", page)], table(versions, [
      ["Version", "", (v) => v.version],
      ["Committed (UTC)", "time", (v) => (typeof v.time_ms === "number" ? utc(v.time_ms) : "")],
      ["Operation", "", (v) => v.operation],
      ["Files", "number", (v) => `+${v.files_added} −${v.files_removed}`],
    ], (v) => v.version)),
    changes.length > 0 && section("tall", "Schema changes", "", table(changes.toReversed(), [
      ["Run (UTC)", "short", (run) => utc(run.started_at)], ["Version", "", (run) => run.version],
      ["Change", "long wide", (run) => run.schema_change],
    ])),
  ];
}

function columnLineage({ lineage: columns, lineage_fault: fault }, models) {
  const isModel = (name) => models.some(({ model }) => model === name);
  const list = (refs) => html("div", {}, (refs ?? []).map(({ model, text }) =>
    html("div", {}, isModel(model) ? [modelLink(model), breakable(text.slice(model.length))] : text)));
  return columns && section("tall", "Column lineage", fault, table(columns, [
    ["Made from", "name", (c) => list(c.from)], ["Column", "code name", (c) => breakable(c.column)], ["Feeds", "name", (c) => list(c.to)],
  ]));
}

// `view` is null until the server has sent it.
export function modelPage(models, status, view, now) {
  const related = lineage(models, [status.model]);
  return [
    summary(status, view ?? {}, now),
    related.size > 1 && section("tall", "Lineage", "",
      graph(models.filter(({ model }) => related.has(model)), (name) => (name === status.model ? "current" : ""))),
    view == null ? html("p", { class: "faint" }, "Loading…") : [
      intervals(view), charts(view), runList(view), quality(view), sampleRows(view, status), stored(view),
      definition(view), columnLineage(view, models),
    ],
  ];
}
