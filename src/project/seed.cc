#include "project/seed.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "storage/path.h"

namespace silt::project {
namespace {

// SQLMesh starts a seed's path at the model's file, or at $root.
std::string SeedPath(const Model& model, const Option& option,
                     const std::function<bool(const std::string&)>& exists) {
  const std::string path = ReplaceAll(option.Text(), "$root/", "");
  const std::string beside = storage::JoinPath(storage::ParentOf(model.place.file), path);
  if (!exists(path) && (path.starts_with('/') || !exists(beside))) {
    option.place().Fail(fmt::format(
        "there is no file {}, or it is empty. The path of a seed starts at the project's folder.",
        path));
  }
  return exists(path) ? path : beside;
}

}  // namespace

void ExpandSeed(Model& model, const Option* columns,
                const std::function<bool(const std::string&)>& exists) {
  model.kind.Allow({"path", "format", "delimiter", "quote", "escape", "header", "skip_lines",
                    "decimal_comma", "null_values", "encoding", "date_order", "infer_types",
                    "sheet", "row_tag"});
  if (model.source) {
    model.source->place().Fail("a SEED reads its own file. Remove the source, or use kind FULL.");
  }
  const Option& path = model.kind.Require("path", "'seeds/countries.csv'");
  model.source.emplace("FILES", model.kind.place());
  model.source->Add({"path", engine::QuoteText(SeedPath(model, path, exists)), path.place()});
  for (const Option& option : model.kind.options()) {
    if (&option != &path) {
      model.source->Add(option);
    }
  }
  // A hint takes only values that it holds exactly, where a FLOAT is expected to round.
  std::vector<std::string> hints;
  std::vector<std::string> casts;
  for (const schema::Field& column : std::exchange(model.columns, {})) {
    const std::string name = engine::QuoteName(column.name);
    const bool rounds = column.type.id == schema::TypeId::kFloat;
    hints.push_back(name + " " + (rounds ? "DOUBLE" : engine::SqlType(column.type)));
    casts.push_back(engine::Cast(name, column.type) + " AS " + name);
  }
  if (columns != nullptr) {
    model.source->Add({"schema_hints", "(" + Join(hints, ", ") + ")", columns->place()});
  }
  model.kind = Clause("SEED", model.kind.place());
  model.query = fmt::format(
      "SELECT * EXCLUDE (_rescued_data) {} FROM @source WHERE CASE WHEN _rescued_data IS NULL THEN "
      "true ELSE error({} || _rescued_data) END",
      casts.empty() ? "" : "REPLACE (" + Join(casts, ", ") + ")",
      engine::QuoteText("a value of the seed does not fit its column. Fix the file, or the type "
                        "in `columns`: "));
  model.query_line = model.kind.place().line;
  model.batch_macros.insert("source");
}

}  // namespace silt::project
