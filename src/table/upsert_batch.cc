#include "table/upsert_batch.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/constraints.h"
#include "table/edit.h"
#include "table/state_rows.h"

namespace silt::table {

UpsertBatch::UpsertBatch(Change& change, const UpsertRule& rule,
                         const schema::Schema& query_columns, const std::string& query,
                         bool may_slice)
    : session_(change.session()), schema_(change.schema()), rule_(rule) {
  schema::Schema columns = schema_;
  std::vector<std::string> names;
  std::vector<std::string> unstored;
  for (size_t i = 0; i < columns.size(); ++i) {
    names.push_back(fmt::format("c{}", i));
  }
  if (rule.takes_change_rows) {
    columns.push_back({kChangeTypeColumn, {schema::TypeId::kString}});
    columns.push_back(*schema::FindField(query_columns, kSequenceColumn));
    names.insert(names.end(), {"change_type", "sequence"});
  }
  for (const schema::Field& column : rule.delete_when ? query_columns : schema::Schema()) {
    if (schema::FindField(columns, column.name) == nullptr) {
      unstored.push_back(column.name);
      columns.push_back(column);
    }
  }
  std::string rows = RowsAsStored(change, columns, query_columns, query);
  if (rule.delete_when) {
    const std::string deletes = engine::Enclose(*rule.delete_when) + " IS TRUE";
    rows = fmt::format("SELECT * {} {} FROM {} AS source",
                       unstored.empty() ? "" : "EXCLUDE (" + engine::QuoteNames(unstored) + ")",
                       rule.takes_change_rows
                           ? fmt::format("REPLACE (if({0} AND {1} <> {2}, {3}, {1}) AS {1})",
                                         deletes, kChangeTypeColumn, engine::QuoteText(kPreimage),
                                         engine::QuoteText(kDelete))
                           : fmt::format(", {}, false", deletes),
                       engine::Enclose(rows));
    if (!rule.takes_change_rows) {
      names.insert(names.end(), {"is_delete", "is_reborn"});
    }
  }
  rows_ = session_.Materialize(
      fmt::format("FROM {} AS batch({})", engine::Enclose(rows), Join(names, ", ")), &size_);
  query_size_ = size_;
  if (size_ == 0) {
    return;
  }
  std::vector<std::string> deciding = rule.keys;
  std::ranges::copy_if(rule.order_by, std::back_inserter(deciding),
                       [&](const auto& name) { return !ContainsIgnoreCase(rule.keys, name); });
  ReportNulls(session_, deciding,
              fmt::format("(SELECT {} FROM {} r)", Outputs("r", deciding), sql()), rule.on_null);
  // DuckDB's joins, aggregates and sorts spill, but still need some memory for each row.
  constexpr int64_t kBytesPerRow = 40;
  slice_count_ = may_slice ? 1 + (size_ * kBytesPerRow / session_.memory_limit_bytes()) : 1;
  if (slice_count_ > 1) {
    all_rows_ = rows_;
  }
  NextSlice();
}

bool UpsertBatch::NextSlice() {
  if (next_slice_ == slice_count_) {
    return false;
  }
  if (slice_count_ > 1) {
    // The lowest and the highest bits of the hash place a row in DuckDB's tables and partitions.
    rows_ = session_.Materialize(
        fmt::format("FROM {} r WHERE (hash({}) >> 24) % 1000003 % {} = {}", all_rows_.sql(),
                    Join(Columns("r", rule_.keys), ", "), slice_count_, next_slice_),
        &size_);
  }
  ++next_slice_;
  if (rule_.takes_change_rows) {
    ApplyChangeRows();
  } else {
    KeepNewest(Columns("r", rule_.order_by), CountKeys());
  }
  return true;
}

std::string UpsertBatch::Column(std::string_view alias, std::string_view name) const {
  return fmt::format("{}.c{}", alias, &RequireColumn(schema_, name) - schema_.data());
}

std::string UpsertBatch::Outputs(std::string_view alias,
                                 const std::vector<std::string>& names) const {
  std::vector<std::string> outputs;
  outputs.reserve(names.size());
  for (const std::string& name : names) {
    outputs.push_back(Column(alias, name) + " AS " + engine::QuoteName(name));
  }
  return Join(outputs, ", ");
}

void UpsertBatch::ApplyTombstones(Change& change, std::vector<std::string>& segments) {
  if (size_ == 0) {
    return;
  }
  std::vector<std::string> names = rule_.keys;
  std::vector<std::string> same_key;
  std::vector<std::string> order;
  for (const std::string& key : rule_.keys) {
    same_key.push_back(Column("r", key) + " IS NOT DISTINCT FROM " + engine::QuoteColumn("d", key));
  }
  for (const std::string& name : rule_.order_by) {
    order.push_back(engine::QuoteColumn("d", name));
    if (!ContainsIgnoreCase(names, name)) {
      names.push_back(name);
    }
  }
  schema::Schema columns;
  for (const std::string& name : names) {
    columns.push_back(RequireColumn(schema_, name));
  }
  StateRows tombstones(change, segments, columns);
  if (!tombstones.empty()) {
    const engine::Relation candidates = tombstones.WithKeys(KeyLookup());
    rows_ = session_.Materialize(
        fmt::format("FROM {} r ANTI JOIN {} d ON {} AND {} > {}", sql(), candidates.sql(),
                    Join(same_key, " AND "), SortKey(order), SortKey(Columns("r", rule_.order_by))),
        &size_);
  }
  const std::string deletions =
      fmt::format("SELECT {} FROM {} r WHERE is_delete", Outputs("r", names), sql());
  if (session_.QueryInteger(fmt::format("SELECT count(*) FROM ({})", deletions)) > 0) {
    tombstones.Add(deletions, [&](const std::string& rows, bool /*are_all*/) {
      return fmt::format(
          "FROM {} d QUALIFY row_number() OVER (PARTITION BY {} ORDER BY {} DESC) = 1", rows,
          engine::QuoteNames(rule_.keys), SortKey(order));
    });
  }
}

engine::Lookup UpsertBatch::KeyLookup() const {
  return {.keys = rule_.keys,
          .wanted = fmt::format("SELECT {} FROM {} b", Outputs("b", rule_.keys), sql()),
          .wanted_count = size_,
          .columns = rule_.order_by,
          .copies_all = true};
}

bool UpsertBatch::HasNullIn(const std::string& key) const {
  return ContainsIgnoreCase(keys_with_nulls_, key);
}

std::string UpsertBatch::SortKey(const std::vector<std::string>& values) {
  std::vector<std::string> parts;
  parts.reserve(values.size());
  for (const std::string& value : values) {
    parts.push_back(fmt::format("{0} IS NOT NULL, {0}", value));
  }
  return fmt::format("row({})", Join(parts, ", "));
}

std::vector<std::string> UpsertBatch::Columns(std::string_view alias,
                                              const std::vector<std::string>& names) const {
  std::vector<std::string> columns;
  columns.reserve(names.size());
  for (const std::string& name : names) {
    columns.push_back(Column(alias, name));
  }
  return columns;
}

std::string UpsertBatch::SameKey(std::string_view left, std::string_view right) const {
  std::vector<std::string> tests;
  tests.reserve(rule_.keys.size());
  for (const std::string& key : rule_.keys) {
    tests.push_back(Column(left, key) + " IS NOT DISTINCT FROM " + Column(right, key));
  }
  return Join(tests, " AND ");
}

// Also finds the keys that hold a NULL.
int64_t UpsertBatch::CountKeys() {
  const std::vector<std::string> keys = Columns("r", rule_.keys);
  const engine::Row counts =
      session_.Query(fmt::format("SELECT count(*), count({}) FROM (SELECT DISTINCT {} FROM {} r) r",
                                 Join(keys, "), count("), Join(keys, ", "), sql()))[0];
  for (size_t i = 0; i < keys.size(); ++i) {
    if (counts[i + 1] != counts[0]) {
      keys_with_nulls_.push_back(rule_.keys[i]);
    }
  }
  return ParseInteger(counts[0].value_or("")).value_or(0);
}

// `order` is SQL over the alias r.
void UpsertBatch::KeepNewest(const std::vector<std::string>& order, int64_t key_count) {
  if (size_ > key_count && !order.empty()) {
    // The maximum of a single column skips NULLs by itself, and is much the quicker.
    const std::string rank = order.size() == 1 ? order[0] : SortKey(order);
    rows_ = session_.Materialize(
        fmt::format(
            "FROM {0} r SEMI JOIN (SELECT {1}, max({2}) AS newest FROM {0} r GROUP BY ALL) n "
            "ON {3} AND {2} IS NOT DISTINCT FROM n.newest",
            sql(), Join(Columns("r", rule_.keys), ", "), rank, SameKey("r", "n")),
        &size_);
  }
  if (size_ > key_count) {
    rows_ = session_.Materialize("SELECT DISTINCT * FROM " + sql(), &size_);
  }
  if (size_ > key_count) {
    FailOnTie();
  }
}

// A delete or preimage takes back the earlier rows of its key, but for any that order_by makes
// newer. A key with no row left is deleted, which is also how a row leaves the query's filter.
void UpsertBatch::ApplyChangeRows() {
  const engine::Relation changes = rows_;
  const std::string removals =
      fmt::format("(FROM {} WHERE change_type IN ({}, {}))", changes.sql(),
                  engine::QuoteText(kDelete), engine::QuoteText(kPreimage));
  std::string takes_back = SameKey("r", "d") + " AND d.sequence > r.sequence";
  if (!rule_.order_by.empty()) {
    takes_back +=
        fmt::format(" AND ({} IS NULL OR {} >= {})", Column("d", rule_.order_by[0]),
                    SortKey(Columns("d", rule_.order_by)), SortKey(Columns("r", rule_.order_by)));
  }
  rows_ = session_.Materialize(
      fmt::format("SELECT r.* EXCLUDE (change_type) FROM {} r ANTI JOIN {} d ON {} "
                  "WHERE r.change_type IN ({}, {})",
                  changes.sql(), removals, takes_back, engine::QuoteText(kInsert),
                  engine::QuoteText(kPostimage)),
      &size_);
  std::vector<std::string> order = Columns("r", rule_.order_by);
  order.emplace_back("r.sequence");
  KeepNewest(order, CountKeys());

  rows_ = session_.Materialize(
      fmt::format(
          "SELECT r.*, false AS is_delete, "
          "EXISTS (FROM {0} d WHERE {1} AND d.change_type = {2} AND d.sequence < r.sequence) "
          "AS is_reborn FROM {3} r UNION ALL "
          "SELECT r.* EXCLUDE (change_type), true, false FROM {0} r ANTI JOIN {3} d ON {1} "
          "QUALIFY row_number() OVER (PARTITION BY {4} ORDER BY {5} DESC) = 1",
          removals, SameKey("r", "d"), engine::QuoteText(kDelete), sql(),
          Join(Columns("r", rule_.keys), ", "), SortKey(order)),
      &size_);
  CountKeys();
}

std::string UpsertBatch::ShowKey(std::string_view clauses) const {
  const engine::Row values = session_.Query(fmt::format(
      "SELECT {} FROM {} r {}", Join(Columns("r", rule_.keys), ", "), sql(), clauses))[0];
  std::vector<std::string> key;
  key.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    key.push_back(rule_.keys[i] + " = " + Excerpt(values[i].value_or("NULL")));
  }
  return Join(key, ", ");
}

void UpsertBatch::FailOnTie() const {
  throw KeyTieError(
      "rows of this batch share the key {} and differ, {}. Fix the input, or name {} in "
      "order_by that says which row is newer.",
      ShowKey("GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL LIMIT 1"),
      rule_.order_by.empty() ? "with nothing to order them"
                             : "with the same " + Join(rule_.order_by, ", "),
      rule_.order_by.empty() ? "a column" : "a further column");
}

}  // namespace silt::table
