#include "table/keys.h"

#include "base/strings.h"
#include "engine/sql/quote.h"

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

}  // namespace

std::string KeyCondition(engine::Session& session, const std::vector<std::string>& keys,
                         std::string_view stored, std::string_view wanted,
                         const std::string& wanted_rows) {
  std::vector<std::string> with_nulls;
  ReportNulls(session, keys, wanted_rows,
              [&](const std::string& key) { with_nulls.push_back(key); });
  return Equalities(keys, stored, wanted, with_nulls);
}

std::string SameKey(const std::vector<std::string>& keys, std::string_view left,
                    std::string_view right) {
  return Equalities(keys, left, right, keys);
}

void ReportNulls(engine::Session& session, const std::vector<std::string>& names,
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
      session.Query(fmt::format("SELECT {} FROM {}", Join(tests, ", "), rows))[0];
  for (size_t i = 0; i < names.size(); ++i) {
    if (has_null[i] == "true") {
      on_null(names[i]);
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
