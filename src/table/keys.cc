#include "table/keys.h"

#include "base/strings.h"
#include "engine/quote.h"

namespace silt::table {

std::string KeyCondition(engine::Engine& engine, const std::vector<std::string>& keys,
                         std::string_view stored, std::string_view wanted,
                         const std::string& wanted_rows) {
  std::vector<std::string> tests;
  tests.reserve(keys.size());
  for (const std::string& key : keys) {
    tests.push_back(fmt::format("count({}) < count(*)", engine::QuoteName(key)));
  }
  const engine::Row has_null =
      engine.Query(fmt::format("SELECT {} FROM {}", Join(tests, ", "), wanted_rows))[0];
  for (size_t i = 0; i < keys.size(); ++i) {
    tests[i] = fmt::format("{} {} {}", engine::QuoteColumn(stored, keys[i]),
                           has_null[i] == "true" ? "IS NOT DISTINCT FROM" : "=",
                           engine::QuoteColumn(wanted, keys[i]));
  }
  return Join(tests, " AND ");
}

void RefuseRescuedKeys(engine::Engine& engine, const std::vector<std::string>& keys,
                       const delta::Schema& columns, const std::string& rows) {
  for (const std::string& key : keys) {
    if (delta::FindField(columns, "_rescued_data") == nullptr ||
        delta::FindField(columns, key) == nullptr) {
      continue;
    }
    const auto found = engine.Query(fmt::format(
        "SELECT _rescued_data FROM {} WHERE {} IS NULL AND _rescued_data IS NOT NULL AND "
        "list_contains(json_keys(lower(_rescued_data::VARCHAR)), {}) LIMIT 1",
        rows, engine::QuoteName(key), engine::QuoteText(Lower(key))));
    if (!found.empty()) {
      throw Error(
          "a value of the key {0} does not fit its column: {1}. Give the source schema_hints ({0} "
          "VARCHAR), and rebuild the model with --full-refresh.",
          key, Excerpt(found[0][0].value_or("")));
    }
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
