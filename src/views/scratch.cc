#include "views/scratch.h"

#include "base/strings.h"
#include "base/units.h"
#include "engine/index/locate.h"
#include "engine/sql/quote.h"

namespace silt::views {
namespace {

bool IsTemporal(const schema::DataType& type) {
  return type.IsTimestamp() || type.id == schema::TypeId::kDate;
}

}  // namespace

Keys Keys::Through(const std::function<std::optional<ColumnId>(ColumnId)>& to) const {
  Keys taken{rows};
  for (const Part& part : parts) {
    if (const std::optional<ColumnId> column = to(part.column)) {
      taken.parts.push_back({*column, part.held, part.matches_nulls});
    }
  }
  return taken;
}

Keys Keys::On(const Columns& columns) const {
  return Through([&](ColumnId column) {
    return std::ranges::count(columns, column) > 0 ? std::optional(column) : std::nullopt;
  });
}

Held Scratch::Hold(const std::string& query) {
  Held held;
  held.sql = relations_.emplace_back(session_.Materialize(query, &held.count)).sql();
  return held;
}

const Scratch::Extent& Scratch::ExtentOf(const Held& rows, ColumnId column) {
  const auto [entry, is_new] = extents_.try_emplace({rows.sql, column});
  if (is_new) {
    const std::string value = IsTemporal(plan_.types.at(column).stored) ? NameOf(column) : "NULL";
    const engine::Row row =
        session_.Query(fmt::format("SELECT count({0}) < count(*), min({1}), max({1}) FROM {2}",
                                   NameOf(column), value, rows.sql))[0];
    entry->second = {row[0] == "true", row[1], row[2]};
  }
  return entry->second;
}

// A join gives a scan only the least and greatest of many keys. Changes often lie in a few
// clusters, such as the oldest rows and the newest, so those are found here.
const engine::ValueRanges& Scratch::RangesOf(const Held& rows, ColumnId column) {
  constexpr int kBuckets = 128;
  const auto [entry, is_new] = ranges_.try_emplace({rows.sql, column});
  if (!is_new) {
    return entry->second;
  }
  const std::string key = NameOf(column);
  const std::string number =
      (IsTemporal(plan_.types.at(column).stored) ? "epoch(" + key + ")" : key) + "::DOUBLE";
  std::optional<int64_t> last_bucket;
  for (const engine::Row& row : session_.Query(fmt::format(
           "SELECT min({0}), max({0}), floor(({1} - low) / (high - low + 1) * {2})::INT FROM {3}, "
           "(SELECT min({1}) AS low, max({1}) AS high FROM {3}) WHERE {0} IS NOT NULL GROUP BY 3 "
           "ORDER BY 1",
           key, number, kBuckets, rows.sql))) {
    const auto bucket = ParseInteger(row[2].value_or(""));
    if (bucket && last_bucket == *bucket - 1) {
      entry->second.back().second = *row[1];
    } else {
      entry->second.emplace_back(*row[0], *row[1]);
    }
    last_bucket = bucket;
  }
  return entry->second;
}

std::string Scratch::Scan(engine::ScanSpec spec, const std::map<ColumnId, std::string>& fields,
                          const Keys& keys, const std::vector<std::string>& columns) {
  if (keys.parts.empty()) {
    return relations_.emplace_back(engine::Fetch(session_, std::move(spec), columns)).sql();
  }
  engine::Lookup lookup{.wanted_count = keys.rows.count, .columns = columns, .copies_all = true};
  Columns held_columns;
  int64_t bytes = 0;
  for (const engine::ScanFile& file : spec.files) {
    bytes += file.action->size_bytes;
  }
  for (const Keys::Part& part : keys.parts) {
    lookup.keys.push_back(fields.at(part.column));
    held_columns.push_back(part.held);
    const ColumnType& type = plan_.types.at(part.column);
    const ColumnType& held = plan_.types.at(part.held);
    const bool is_ordered = (type.stored.IsInteger() && held.stored.IsInteger()) ||
                            (IsTemporal(type.stored) && type.sql == held.sql);
    if (is_ordered && (spec.files.size() > 1 || bytes > kMebibyte) && keys.rows.count > 1 &&
        !(part.matches_nulls && ExtentOf(keys.rows, part.held).has_null)) {
      if (const engine::ValueRanges& ranges = RangesOf(keys.rows, part.held); ranges.size() > 1) {
        spec.wanted_ranges[fields.at(part.column)] = ranges;
      }
    }
  }
  lookup.wanted = fmt::format("SELECT {} FROM {}", ListOf(held_columns), keys.rows.sql);
  return relations_.emplace_back(engine::Locate(session_, std::move(spec), lookup)).sql();
}

std::string Scratch::Matching(const std::string& query, const Keys& keys) {
  if (keys.parts.empty()) {
    return query;
  }
  std::vector<std::string> tests;
  tests.reserve(keys.parts.size());
  for (const Keys::Part& part : keys.parts) {
    // Only "=" reaches the scan.
    const bool needs_nulls = part.matches_nulls && ExtentOf(keys.rows, part.held).has_null;
    tests.push_back(fmt::format("candidate.{} {} wanted.{}", NameOf(part.column),
                                needs_nulls ? "IS NOT DISTINCT FROM" : "=", NameOf(part.held)));
  }
  return fmt::format("FROM ({}) AS candidate SEMI JOIN {} AS wanted ON {}", query, keys.rows.sql,
                     Join(tests, " AND "));
}

std::string Scratch::Bounds(const Expression& value, const Keys& keys, const Keys::Part& part) {
  const ColumnType& type = plan_.types.at(*value.columns.begin());
  if (!IsTemporal(type.stored) || !IsTemporal(plan_.types.at(part.held).stored)) {
    return "true";
  }
  const Extent& extent = ExtentOf(keys.rows, part.held);
  if (!extent.least || (extent.has_null && part.matches_nulls)) {
    return "true";
  }
  return fmt::format(
      "{0} BETWEEN CAST(TIMESTAMPTZ {1} AS {4}) AND CAST(TIMESTAMPTZ {2} + INTERVAL {3} AS {4})",
      NameOf(*value.columns.begin()), engine::QuoteText(*extent.least),
      engine::QuoteText(*extent.greatest), engine::QuoteText(value.rounding), type.sql);
}

}  // namespace silt::views
