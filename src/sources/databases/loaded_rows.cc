#include "sources/databases/loaded_rows.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/databases/table_shape.h"
#include "table/keys.h"
#include "table/state_rows.h"

// The segments hold entries: a row, with the sequence number of its change in __silt_at, and with
// __silt_count. Under a key, the last entry holds, and a count of 0 or less is a deletion. Without
// one, the counts of equal rows add up.
namespace silt::sources::databases {
namespace {

using engine::QuoteName;
using table::kChangeTypeColumn;
using table::kSequenceColumn;

std::string IsUpsert() {
  return fmt::format("({} IN ('{}', '{}'))", kChangeTypeColumn, table::kInsert, table::kPostimage);
}

std::string AfterTruncation(std::optional<int64_t> truncated_at) {
  return fmt::format("{} > {}", kSequenceColumn, truncated_at.value_or(-1));
}

}  // namespace

LoadedRows::LoadedRows(engine::Session& session, lake::TablePtr target,
                       const table::Progress& progress)
    : session_(&session), target_(std::move(target)) {
  if (progress.source.contains("loaded")) {
    layout_.key = progress.source["loaded"].at("key");
    layout_.columns = schema::SchemaFromJson(progress.source["loaded"].at("columns"));
    segments_ = progress.state_files;
  }
}

void LoadedRows::Save(table::Progress& progress) const {
  if (exists()) {
    progress.source["loaded"] = {{"key", layout_.key},
                                 {"columns", schema::SchemaToJson(layout_.columns)}};
    progress.state_files = segments_;
  }
}

bool LoadedRows::Has(const std::string& column) const {
  return schema::FindField(layout_.columns, column) != nullptr;
}

std::optional<std::string> LoadedRows::WhyUnfit(const Layout& now) const {
  if (now.key != layout_.key) {
    return "its key is another";
  }
  for (const schema::Field& column : now.columns) {
    const schema::Field* old = schema::FindField(layout_.columns, column.name);
    if (old != nullptr && !IsSameOrWider(old->type, column.type)) {
      return fmt::format("the column {} was given another type", column.name);
    }
  }
  if (std::ranges::none_of(now.columns, [&](const auto& column) { return Has(column.name); })) {
    return "the model reads other columns";
  }
  return std::nullopt;
}

void LoadedRows::Follow(const Layout& now, const std::vector<std::string>& added) {
  schema::Schema columns = now.columns;
  std::erase_if(columns, [&](const schema::Field& column) {
    return !Has(column.name) && !ContainsIgnoreCase(added, column.name);
  });
  has_lost_columns_ |= std::ranges::any_of(layout_.columns, [&](const schema::Field& column) {
    return schema::FindField(columns, column.name) == nullptr;
  });
  layout_.columns = std::move(columns);
}

std::string LoadedRows::Names() const {
  return engine::QuoteNames(schema::FieldNames(layout_.columns));
}

schema::Schema LoadedRows::EntryColumns() const {
  schema::Schema columns = layout_.columns;
  columns.push_back({"__silt_at", {schema::TypeId::kLong}});
  columns.push_back({"__silt_count", {schema::TypeId::kLong}});
  return columns;
}

std::string LoadedRows::Stored() const {
  return table::StateRows::Read(*session_, target_, segments_, EntryColumns());
}

// Both images of an update have one sequence number, so the later gets the odd one after it.
std::string LoadedRows::AsEntries(const std::string& changes,
                                  std::optional<int64_t> truncated_at) const {
  return fmt::format(
      "(SELECT {0}, {1} + {2}::BIGINT AS __silt_at, if({2}, 1, -1) AS __silt_count FROM {3} "
      "WHERE {4})",
      Names(), kSequenceColumn, IsUpsert(), changes, AfterTruncation(truncated_at));
}

std::string LoadedRows::Folded(const std::string& entries, bool are_all) const {
  if (layout_.key.empty()) {
    return fmt::format(
        "SELECT {0}, max(__silt_at) AS __silt_at, sum(__silt_count)::BIGINT AS __silt_count "
        "FROM {1} GROUP BY {0} HAVING sum(__silt_count) {2} 0",
        Names(), entries, are_all ? ">" : "<>");
  }
  return fmt::format(
      "FROM {} QUALIFY row_number() OVER (PARTITION BY {} ORDER BY __silt_at DESC) = 1{}", entries,
      engine::QuoteNames(layout_.key), are_all ? " AND __silt_count > 0" : "");
}

// In the order of the key, so that a look-up passes over most row groups.
std::string LoadedRows::FoldedInOrder(const std::string& entries, bool are_all) const {
  return Folded(entries, are_all) +
         (layout_.key.empty() ? "" : " ORDER BY " + engine::QuoteNames(layout_.key));
}

void LoadedRows::Compact(table::Change& change) {
  table::StateRows(change, segments_, EntryColumns())
      .Compact(std::bind_front(&LoadedRows::FoldedInOrder, this));
}

LoadedRows LoadedRows::With(table::Change& change, const std::optional<std::string>& changes,
                            std::optional<int64_t> truncated_at) const {
  LoadedRows next = *this;
  next.has_lost_columns_ = false;
  if (truncated_at) {
    next.segments_.clear();
  }
  const auto reduce = std::bind_front(&LoadedRows::FoldedInOrder, this);
  table::StateRows state(change, next.segments_, EntryColumns());
  // A column of the same name may come again, and must not find these values.
  if (has_lost_columns_) {
    state.Compact(reduce);
  }
  if (changes) {
    const std::string entries = reduce(AsEntries(*changes, truncated_at), false);
    state.Add(table::StateRows::Storing(EntryColumns(), entries), reduce);
  }
  return next;
}

LoadedRows LoadedRows::ReplacedBy(table::Change& change, const std::string& rows,
                                  const Layout& now) const {
  LoadedRows next = *this;
  next.layout_ = now;
  next.has_lost_columns_ = false;
  table::StateRows(change, next.segments_)
      .Replace(table::StateRows::Storing(
          next.EntryColumns(), "SELECT *, 0 AS __silt_at, 1 AS __silt_count FROM " + rows));
  return next;
}

std::string LoadedRows::ChangesTo(const std::string& rows, const Layout& now,
                                  const Comparison& comparison) const {
  const std::string names = engine::QuoteNames(schema::FieldNames(now.columns));
  std::vector<std::string> old_values;
  std::string outputs;
  std::string groups;
  // A cast may hide a difference, so a column with a new type is compared as text too.
  std::string as_text;
  for (const schema::Field& column : now.columns) {
    const std::string name = QuoteName(column.name);
    const schema::Field* old = schema::FindField(layout_.columns, column.name);
    old_values.push_back(fmt::format("TRY_CAST({} AS {}) AS {}",
                                     old != nullptr ? "t." + name : "NULL",
                                     engine::SqlType(column.type), name));
    const bool is_ignored = ContainsIgnoreCase(comparison.ignored, column.name);
    outputs += is_ignored ? fmt::format("any_value({0}) AS {0}, ", name) : name + ", ";
    groups += is_ignored ? "" : name + ", ";
    if (old != nullptr && !IsSameOrWider(old->type, column.type)) {
      as_text += fmt::format("t.{}::VARCHAR, ", name);
    }
  }
  const std::string differing = fmt::format(
      "SELECT {6} sum(__silt_count) AS __silt_count FROM ("
      "SELECT {1}, [{2} '{3}'] AS __silt_text, -__silt_count AS __silt_count FROM ({4}) t "
      "UNION ALL SELECT {0}, [{2} ''], 1 FROM {5} t) "
      "GROUP BY {7} __silt_text HAVING sum(__silt_count) <> 0",
      names, Join(old_values, ", "), as_text, comparison.resends_all ? "old" : "",
      Folded(Stored(), true), rows, outputs, groups);
  const std::string is_update =
      now.key.empty() ? "false"
                      : fmt::format("count(DISTINCT __silt_count > 0) OVER (PARTITION BY {}) = 2",
                                    engine::QuoteNames(now.key));
  return fmt::format(
      "SELECT {0}, if(__silt_count > 0, if(__silt_is_update, '{1}', '{2}'), "
      "if(__silt_is_update, '{3}', '{4}')) AS {5}, {6}::BIGINT AS {7} "
      "FROM (SELECT *, unnest(range(abs(__silt_count)::BIGINT)) AS __silt_copy "
      "FROM (SELECT *, {8} AS __silt_is_update FROM ({9}))) "
      "WHERE {10} OR __silt_count > 0 OR NOT __silt_is_update",
      names, table::kPostimage, table::kInsert, table::kPreimage, table::kDelete, kChangeTypeColumn,
      comparison.sequence, kSequenceColumn, is_update, differing, comparison.gives_preimages);
}

// A value that is known stands in a list, so that it may be NULL. It is handed down the changes of
// a key up to the first that moves the row, and from there down the changes of the moved row.
std::optional<engine::Relation> LoadedRows::Complete(const std::string& changes,
                                                     const std::set<std::string>& left_out) const {
  std::vector<std::string> given;
  std::vector<std::string> stored;
  std::vector<std::string> by_key;
  std::vector<std::string> by_move;
  std::vector<std::string> filled;
  std::vector<std::string> lacking;
  std::vector<std::string> helpers = {kLeftOutColumn, kMovedAtColumn, "__silt_is_unmoved"};
  for (const std::string& column : left_out) {
    const std::string name = QuoteName(column);
    const std::string known = helpers.emplace_back(fmt::format("__silt_known_{}", given.size()));
    const std::string is_left_out = fmt::format("contains({}, chr(0) || {} || chr(0))",
                                                kLeftOutColumn, engine::QuoteText(column));
    given.push_back(fmt::format("CASE WHEN {} AND NOT {} THEN [{}] END AS {}", IsUpsert(),
                                is_left_out, name, known));
    stored.push_back(fmt::format("{} AS {}", Has(column) ? "[" + name + "]" : "NULL", known));
    by_key.push_back(fmt::format(
        "if(__silt_is_unmoved, last_value({0} IGNORE NULLS) OVER w, {0}) AS {0}", known));
    by_move.push_back(fmt::format("last_value({0} IGNORE NULLS) OVER w AS {0}", known));
    filled.push_back(fmt::format("if({0}, {1}[1], {2}) AS {2}", is_left_out, known, name));
    lacking.push_back(fmt::format("({} AND {} IS NULL)", is_left_out, known));
  }
  const std::string key = engine::QuoteNames(layout_.key);
  const engine::Relation keys =
      session_->Materialize(fmt::format("SELECT DISTINCT {} FROM {}", key, changes));
  const std::string before =
      Folded(fmt::format("(FROM {} s SEMI JOIN {} k ON {})", Stored(), keys.sql(),
                         table::KeyCondition(*session_, layout_.key, "s", "k", keys.sql())),
             true);
  const std::string events = fmt::format(
      "SELECT *, {0}, {1} = 0 OR ({1} = {2} AND NOT {3}) AS __silt_is_unmoved FROM {4} "
      "UNION ALL BY NAME SELECT {5}, {6}, -1 AS {2}, true AS __silt_is_unmoved FROM ({7})",
      Join(given, ", "), kMovedAtColumn, kSequenceColumn, IsUpsert(), changes, key,
      Join(stored, ", "), before);
  const auto hand_down = [&](const std::vector<std::string>& values, const std::string& rows,
                             const std::string& partition) {
    return fmt::format(
        "SELECT * REPLACE ({}) FROM ({}) WINDOW w AS (PARTITION BY {} ORDER BY {}, {} "
        "ROWS UNBOUNDED PRECEDING)",
        Join(values, ", "), rows, partition, kSequenceColumn, IsUpsert());
  };
  const std::string unmoved =
      fmt::format("FROM ({}) WHERE {} >= 0", hand_down(by_key, events, key + ", __silt_is_unmoved"),
                  kSequenceColumn);
  const engine::Relation complete = session_->Materialize(fmt::format(
      "SELECT * EXCLUDE ({}) REPLACE ({}), {} AS __silt_lacks_value FROM ({})", Join(helpers, ", "),
      Join(filled, ", "), Join(lacking, " OR "),
      hand_down(by_move, unmoved,
                fmt::format("if({0} = 0, {1}, {0})", kMovedAtColumn, kSequenceColumn))));
  if (session_->QueryInteger("SELECT count_if(__silt_lacks_value) FROM " + complete.sql()) > 0) {
    return std::nullopt;
  }
  return session_->Name(
      {"SELECT * EXCLUDE (__silt_lacks_value) FROM " + complete.sql(), {complete}}, "changes");
}

// The first survivor follows the removal at once, so that a history has no break. The others come
// after all changes, in the order in which they were written.
std::optional<engine::Relation> LoadedRows::Survivors(
    const std::string& changes, const std::vector<std::string>& key,
    std::optional<int64_t> truncated_at, int64_t sequence,
    const std::optional<std::string>& rows) const {
  int64_t count = 0;
  const engine::Relation ends = session_->Materialize(
      fmt::format("SELECT {0}, max({1}) AS __silt_end FROM {2} WHERE {3} GROUP BY {0} "
                  "HAVING max(2 * {1} + {4}::BIGINT) % 2 = 0",
                  engine::QuoteNames(key), kSequenceColumn, changes, AfterTruncation(truncated_at),
                  IsUpsert()),
      &count);
  if (count == 0) {
    return std::nullopt;
  }
  const std::string has_ended = table::KeyCondition(*session_, key, "r", "e", ends.sql());
  std::string current;
  if (rows) {
    current = "SELECT DISTINCT *, 0 AS __silt_at, 1 AS __silt_count FROM " + *rows;
  } else {
    const std::string entries =
        truncated_at ? AsEntries(changes, truncated_at)
                     : fmt::format("(FROM {} UNION ALL FROM {})", Stored(), AsEntries(changes, {}));
    std::string near =
        fmt::format("(FROM {} r SEMI JOIN {} e ON {})", entries, ends.sql(), has_ended);
    if (!layout_.key.empty()) {
      near = fmt::format("(FROM {} r SEMI JOIN {} n ON {})", entries, near,
                         table::SameKey(layout_.key, "r", "n"));
    }
    current = Folded(near, true);
  }
  engine::Relation survivors = session_->Materialize(
      fmt::format(
          "SELECT * EXCLUDE (__silt_at, __silt_count, __silt_end, __silt_rank), '{0}' AS {1}, "
          "if(__silt_rank = 1, __silt_end + 1, {2} + 2 * __silt_rank) AS {3} FROM ("
          "SELECT r.*, __silt_end, row_number() OVER (PARTITION BY {4} ORDER BY __silt_at) "
          "AS __silt_rank FROM ({5}) r JOIN {6} e ON {7})",
          table::kPostimage, kChangeTypeColumn, sequence, kSequenceColumn,
          table::QualifiedNames("r", key), current, ends.sql(), has_ended),
      &count);
  return count > 0 ? std::optional(std::move(survivors)) : std::nullopt;
}

}  // namespace silt::sources::databases
