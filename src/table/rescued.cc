#include "table/rescued.h"

#include "base/strings.h"
#include "engine/sql/letter_case.h"
#include "engine/sql/quote.h"
#include "table/place.h"

namespace silt::table {
namespace {

std::string IsNull(const std::string& value) {
  return value + " IS NULL";
}

// Adds SQL for each way in which a value on or below `path` is missing. `rescued` is the structure
// of what was rescued at `place`. A time that was only cut is rescued too, but is not NULL.
void CollectLosses(const Json& rescued, std::span<const std::string> path, const Place& place,
                   const schema::DataType& type, std::set<std::string>& tests) {
  if (!type.IsNested() || !rescued.is_object()) {
    tests.insert(place.Any(IsNull));
    return;
  }
  const bool is_struct = type.id == schema::TypeId::kStruct;
  // An object that stood in place of a list is rescued whole.
  if (!is_struct) {
    tests.insert(place.Any(IsNull));
  }
  for (const auto& [name, part] : rescued.items()) {
    if (is_struct && !path.empty() && !engine::EqualsFolded(name, path[0])) {
      continue;
    }
    const schema::Field* child =
        is_struct ? engine::FindFolded(type.children, name) : &type.children.back();
    if (child != nullptr) {
      CollectLosses(part, path.subspan(path.empty() ? 0 : 1),
                    place.Child(type, child - type.children.data()), child->type, tests);
    }
  }
}

}  // namespace

std::string RescuedRows::Examples(engine::Session& session, const std::string& rows) const {
  std::vector<std::string> examples;
  for (const engine::Row& row : session.Query(
           fmt::format("SELECT {} FROM {} WHERE {} LIMIT 3", kRescuedColumn, rows, condition))) {
    examples.push_back(Excerpt(row[0].value_or("")));
  }
  return Join(examples, ", ");
}

std::vector<RescuedRows> FindRescued(engine::Session& session, const schema::Schema& columns,
                                     const std::string& rows,
                                     const std::set<engine::SourceValue>& values) {
  std::vector<RescuedRows> found;
  const auto reads_rescued = [](const auto& value) { return value.path[0] == kRescuedColumn; };
  if (schema::FindField(columns, kRescuedColumn) == nullptr ||
      std::ranges::any_of(values, reads_rescued)) {
    return found;
  }
  for (const engine::SourceValue& value : values) {
    const schema::Field* column = schema::FindField(columns, value.path[0]);
    if (column == nullptr) {
      continue;
    }
    const std::string structure = fmt::format(
        "json_structure(json_extract(TRY_CAST(lower({}::VARCHAR) AS JSON), {}))::VARCHAR",
        kRescuedColumn,
        engine::QuoteText(
            "/" + ReplaceAll(ReplaceAll(engine::FoldCase(value.path[0]), "~", "~0"), "/", "~1")));
    std::vector<std::string> cases;
    for (const engine::Row& shape : session.Query(fmt::format(
             "SELECT DISTINCT {} FROM {} WHERE {} IS NOT NULL", structure, rows, kRescuedColumn))) {
      std::set<std::string> tests;
      if (shape[0]) {
        CollectLosses(Json::parse(*shape[0]), std::span(value.path).subspan(1), Place(column->name),
                      column->type, tests);
      }
      if (!tests.empty()) {
        cases.push_back(fmt::format("{} = {} AND ({})", structure, engine::QuoteText(*shape[0]),
                                    Join({tests.begin(), tests.end()}, " OR ")));
      }
    }
    const std::string condition = Join(cases, " OR ");
    if (!cases.empty() && session.QueryInteger(fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 1",
                                                           rows, condition)) != 0) {
      found.push_back({condition, column->name,
                       fmt::format("load it with {} and rebuild with --full-refresh",
                                   column->type.IsNested()
                                       ? "other schema_hints"
                                       : fmt::format("schema_hints ({} VARCHAR)", column->name))});
    }
  }
  return found;
}

void RefuseRescuedKeys(engine::Session& session, const std::string& keys,
                       const schema::Schema& columns, const std::string& rows) {
  if (schema::FindField(columns, kRescuedColumn) == nullptr) {
    return;
  }
  const engine::Relation source = session.StandIn(rows, columns);
  for (const engine::ColumnOrigin& key :
       session.TraceColumns(fmt::format("SELECT {} FROM {}", keys, source.sql()))) {
    for (const RescuedRows& found : FindRescued(session, columns, rows, key.values)) {
      throw Error("a value of the key does not fit the column {}: {}. Fix the record, or {}.",
                  found.column, found.Examples(session, rows), found.remedy);
    }
  }
}

}  // namespace silt::table
