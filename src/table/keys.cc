#include "table/keys.h"

#include "base/strings.h"
#include "engine/quote.h"

namespace silt::table {
namespace {

std::string Equalities(const std::vector<std::string>& keys, std::string_view left,
                       std::string_view right, const std::vector<std::string>& keys_with_nulls) {
  std::vector<std::string> tests;
  tests.reserve(keys.size());
  for (const std::string& key : keys) {
    tests.push_back(
        fmt::format("{} {} {}", engine::QuoteColumn(left, key),
                    ContainsIgnoreCase(keys_with_nulls, key) ? "IS NOT DISTINCT FROM" : "=",
                    engine::QuoteColumn(right, key)));
  }
  return Join(tests, " AND ");
}

using FieldPath = std::vector<std::string>;

void AddPathsTo(const std::string& name, const delta::Schema& fields, Namesakes namesakes,
                const FieldPath& parent, std::vector<FieldPath>& paths) {
  const bool goes_deeper =
      namesakes == Namesakes::kAll || delta::FindField(fields, name) == nullptr;
  for (const delta::Field& field : fields) {
    FieldPath path = parent;
    path.push_back(field.name);
    if (EqualsIgnoreCase(field.name, name)) {
      paths.push_back(path);
    }
    if (goes_deeper && field.type.id == delta::TypeId::kStruct) {
      AddPathsTo(name, field.type.children, namesakes, path, paths);
    }
  }
}

}  // namespace

std::string KeyCondition(engine::Engine& engine, const std::vector<std::string>& keys,
                         std::string_view stored, std::string_view wanted,
                         const std::string& wanted_rows) {
  std::vector<std::string> with_nulls;
  ReportNulls(engine, keys, wanted_rows,
              [&](const std::string& key) { with_nulls.push_back(key); });
  return Equalities(keys, stored, wanted, with_nulls);
}

std::string SameKey(const std::vector<std::string>& keys, std::string_view left,
                    std::string_view right) {
  return Equalities(keys, left, right, keys);
}

void ReportNulls(engine::Engine& engine, const std::vector<std::string>& names,
                 const std::string& rows, const OnNull& on_null) {
  if (!on_null) {
    return;
  }
  std::vector<std::string> tests;
  tests.reserve(names.size());
  for (const std::string& name : names) {
    tests.push_back(fmt::format("count({}) < count(*)", engine::QuoteName(name)));
  }
  const engine::Row has_null =
      engine.Query(fmt::format("SELECT {} FROM {}", Join(tests, ", "), rows))[0];
  for (size_t i = 0; i < names.size(); ++i) {
    if (has_null[i] == "true") {
      on_null(names[i]);
    }
  }
}

std::vector<RescuedValue> FindRescued(engine::Engine& engine, const std::vector<std::string>& names,
                                      const delta::Schema& columns, const std::string& rows,
                                      Namesakes namesakes) {
  if (delta::FindField(columns, kRescuedColumn) == nullptr) {
    return {};
  }
  std::vector<FieldPath> paths;
  for (const std::string& name : names) {
    AddPathsTo(name, columns, namesakes, {}, paths);
  }
  std::vector<RescuedValue> found;
  for (const FieldPath& path : paths) {
    FieldPath quoted;
    std::ranges::transform(path, std::back_inserter(quoted), engine::QuoteName);
    std::string condition = fmt::format(
        "{1} IS NULL AND {0} IS NOT NULL AND list_contains(json_keys(lower({0}::VARCHAR)), {2})",
        kRescuedColumn, Join(quoted, "."), engine::QuoteText(Lower(path[0])));
    const auto example = engine.Query(
        fmt::format("SELECT {} FROM {} WHERE {} LIMIT 1", kRescuedColumn, rows, condition));
    if (!example.empty()) {
      found.push_back({Join(path, "."), std::move(condition), Excerpt(example[0][0].value_or(""))});
    }
  }
  return found;
}

void RefuseRescuedKeys(engine::Engine& engine, const std::vector<std::string>& keys,
                       const delta::Schema& columns, const std::string& rows) {
  if (const auto found = FindRescued(engine, keys, columns, rows, Namesakes::kOutermost);
      !found.empty()) {
    throw Error(
        "a value of the key {0} does not fit its column: {1}. Give the source schema_hints ({0} "
        "VARCHAR), and rebuild the model with --full-refresh.",
        found[0].column, found[0].excerpt);
  }
}

std::string QualifiedNames(std::string_view alias, const std::vector<std::string>& names) {
  std::vector<std::string> columns;
  columns.reserve(names.size());
  for (const std::string& name : names) {
    columns.push_back(engine::QuoteColumn(alias, name));
  }
  return Join(columns, ", ");
}

}  // namespace silt::table
