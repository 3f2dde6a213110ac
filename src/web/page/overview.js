import { html } from "./dom.js";
import { ago, bytes, count, counted, newRows, pending, troubles } from "./format.js";
import { graph, lineage } from "./graph.js";
import { modelLink, noted, pills, section, table } from "./parts.js";

const NAMED = [["Model", "name", (m) => modelLink(m.model)], ["State", "", pills]];
const nameOf = (model) => model.model;

function attention(models, now) {
  const troubled = models.filter((model) => troubles(model, now).length > 0);
  const why = (model) => troubles(model, now).map((text) => html("div", {}, text));
  return troubled.length > 0 && section("tall", "Needs attention", counted(troubled.length, "model"),
    table(troubled, [...NAMED, ["Why", "long wide", why]], nameOf));
}

const list = (models, now) => section("", "Models", counted(models.length, "model"), table(models, [
  ["Model", "name", (m) => noted(modelLink(m.model), m.kind.replaceAll("_", " ").toLowerCase())],
  ["State", "", pills],
  ["Last run", "short", (m) => ago(m.last_run_at, now)],
  ["New rows", "time", (m) => newRows(m, now)],
  ["Rows", "number", (m) => (m.live_rows == null ? "–" : noted(count(m.live_rows), bytes(m.live_bytes)))],
  ["Rejected", "number", ({ rejected }) =>
    rejected && noted(html("b", { class: "rejected" }, count(rejected.rows)), ago(rejected.last_ms, now))],
  ["Mark", "mark", (m) => m.mark],
  ["Pending", "long", (m) =>
    noted(pending(m), m.retained_log_bytes != null && `${bytes(m.retained_log_bytes)} of log retained`)],
], nameOf));

// `shown` are those of the project's models that the filters leave.
export function overview(models, shown, now) {
  if (shown.length === 0) {
    const words = models.length ? "No model matches." : "The project has no models. Add one as models/NAME.sql.";
    return [section("", "Models", "", html("p", {}, words))];
  }
  const names = new Set(shown.map(nameOf));
  const around = lineage(models, names);
  return [
    attention(shown, now),
    section("", "Graph", "Point at a model to trace it, and click for its runs",
      graph(models.filter(({ model }) => around.has(model)), (name) => (names.has(name) ? "" : "context"))),
    list(shown, now),
  ];
}
