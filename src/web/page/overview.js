import { html, modelLink, pill, section, table } from "./dom.js";
import { ago, brief, counted, newRows, pending } from "./format.js";
import { graph, lineage } from "./graph.js";

function trouble(model, now) {
  if (model.stale && !model.error) return `New rows: ${newRows(model, now)}`;
  return brief(model.error ?? model.source_error);
}

// `shown` are those of the project's models that the filters leave.
export function overview({ models, now_ms: now }, shown) {
  if (shown.length === 0) {
    const words = models.length ? "No model matches." : "The project has no models. Add one as models/NAME.sql.";
    return [section("", "Models", "", html("p", {}, words))];
  }
  const names = new Set(shown.map(({ model }) => model));
  const around = lineage(models, names);
  const troubled = shown.filter((model) => model.error || model.stale || model.source_error);
  const named = [["Model", "short", (m) => modelLink(m.model)], ["State", "", (m) => pill(m.state)]];
  return [
    troubled.length > 0 && section("tall", "Needs attention", counted(troubled.length, "model"),
      table(troubled, [...named, ["Why", "long", (m) => trouble(m, now)]])),
    section("", "Graph", "Point at a model to trace it, and click for its runs",
      graph(models.filter(({ model }) => around.has(model)), (name) => (names.has(name) ? "" : "context"))),
    section("", "Models", counted(shown.length, "model"), table(shown, [
      ...named,
      ["Kind", "faint", (m) => m.kind],
      ["Last run", "short", (m) => ago(m.last_run_at, now)],
      ["New rows", "", (m) => newRows(m, now)],
      ["Mark", "long", (m) => m.mark],
      ["Pending", "long", pending],
    ])),
  ];
}
