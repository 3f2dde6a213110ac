#include "kinds/replica_rows.h"

#include "engine/sql/quote.h"
#include "table/bags.h"
#include "table/constraints.h"
#include "table/difference.h"
#include "table/upsert_batch.h"

namespace silt::kinds {
namespace {

using engine::kFileColumn;
using engine::kRowColumn;
using table::kSequenceColumn;
using table::kWeightColumn;

bool StandsForAllRows(const Rows& rows) {
  return rows.is_comparison || !rows.truncations.empty();
}

std::string GivesValues() {
  return fmt::format("({} IN ('{}', '{}'))", table::kChangeTypeColumn, table::kInsert,
                     table::kPostimage);
}

// One batch, in the types that the table stores.
class ReplicaBatch {
 public:
  ReplicaBatch(table::Change& change, const Rows& rows, bool keeps_deleted)
      : change_(change), session_(change.session()), rows_(rows), keeps_deleted_(keeps_deleted) {
    for (const schema::Field& column : change.schema()) {
      if (schema::FindField(rows.columns, column.name) != nullptr) {
        columns_.push_back(column);
      }
    }
    names_ = schema::FieldNames(columns_);
  }

  table::RowCounts ApplyToBag() {
    const std::string names = engine::QuoteNames(names_);
    std::string weighted = fmt::format("SELECT {}, if({}, 1, -1) AS {} FROM {}", names,
                                       GivesValues(), kWeightColumn, Typed(SinceTruncation(rows_)));
    const engine::Relation all = change_.Rows();
    if (StandsForAllRows(rows_)) {
      weighted +=
          fmt::format(" UNION ALL SELECT {}, -1 FROM {} t WHERE {}", names, all.sql(), IsLive());
    }
    const engine::Relation net = session_.Materialize(table::SumWeights(names_, weighted));
    const table::RowsByFile removed = FindRemoved(net.sql());
    const std::string added = fmt::format(
        "SELECT {0} FROM (SELECT *, unnest(range({1})) AS __silt_copy FROM {2} "
        "WHERE {1} > 0)",
        names, kWeightColumn, net.sql());
    table::NewRows new_rows{.inserted = {AsTableRows(added, "false")}};
    const engine::Relation kept = change_.RowsAt(removed);
    if (keeps_deleted_ && !removed.empty()) {
      change_.Supersede(removed);
      new_rows.updated.push_back(MarkedDeleted(kept));
    } else {
      change_.Delete(removed);
    }
    const int64_t deleted = table::CountRows(removed);
    return {.inserted = change_.Append(new_rows) - (keeps_deleted_ ? deleted : 0),
            .deleted = deleted};
  }

  table::RowCounts ApplyKeepingDeleted() {
    int64_t count = 0;
    const engine::Relation last = session_.Materialize(LastOfEachKey(), &count);
    const engine::Relation stored =
        StandsForAllRows(rows_)
            ? change_.Rows()
            : change_.RowsWithKeys(
                  {.keys = rows_.key,
                   .wanted =
                       fmt::format("SELECT {} FROM {}", engine::QuoteNames(rows_.key), last.sql()),
                   .wanted_count = count,
                   .columns = std::nullopt});
    const engine::Relation pairs = session_.Materialize(
        fmt::format("SELECT t.{0} AS file, t.{1} AS position, b.__silt_id AS id, CASE "
                    "WHEN b.__silt_has_values IS NOT TRUE THEN if({2}, 'mark', 'keep') "
                    "WHEN {3} AND t.{4} IS NOT DISTINCT FROM b.__silt_is_gone THEN 'keep' "
                    "ELSE 'replace' END AS verdict FROM {5} t {6} JOIN {7} b ON {8}",
                    kFileColumn, kRowColumn, IsLive(), table::SameKey(names_, "t", "b"),
                    kDeletedColumn, stored.sql(), StandsForAllRows(rows_) ? "LEFT" : "", last.sql(),
                    table::KeyCondition(session_, rows_.key, "t", "b", last.sql())));
    const auto rows_to = [&](const char* verdict) {
      return session_.CollectRows(
          fmt::format("SELECT file, position FROM {} WHERE verdict = '{}'", pairs.sql(), verdict));
    };
    const auto values_where = [&](const std::string& condition) {
      return AsTableRows(
          fmt::format("FROM {} b WHERE __silt_has_values AND {}", last.sql(), condition),
          "__silt_is_gone");
    };
    const table::RowsByFile replaced = rows_to("replace");
    const table::RowsByFile marked = rows_to("mark");
    const engine::Relation kept = change_.RowsAt(marked);
    const std::string has_pair =
        fmt::format("EXISTS (FROM {} p WHERE p.id = b.__silt_id", pairs.sql());
    change_.Supersede(replaced);
    change_.Supersede(marked);
    const int64_t written = change_.Append(
        {.inserted = {values_where("NOT " + has_pair + ")")},
         .updated = {values_where(has_pair + " AND verdict = 'replace')"), MarkedDeleted(kept)}},
        {.sort_by = {engine::QuoteNames(rows_.key)}});
    const int64_t updated = table::CountRows(replaced);
    const int64_t deleted = table::CountRows(marked);
    return {.inserted = written - updated - deleted, .updated = updated, .deleted = deleted};
  }

 private:
  // SQL for whether the stored row t has not been deleted.
  std::string IsLive() const {
    return keeps_deleted_ ? fmt::format("t.{} IS NOT TRUE", kDeletedColumn) : "true";
  }

  // The change rows of `query`, as SQL to follow FROM.
  std::string Typed(const std::string& query) const {
    schema::Schema columns = columns_;
    columns.push_back({table::kChangeTypeColumn, {schema::TypeId::kString}});
    columns.push_back({kSequenceColumn, {schema::TypeId::kLong}});
    for (schema::Field& column : columns) {
      column.nullable = true;
    }
    return engine::Enclose(table::RowsAsStored(change_, columns, rows_.columns, query));
  }

  // For each key its last values, if the batch has any, and whether it ends up deleted.
  std::string LastOfEachKey() const {
    return fmt::format(
        "SELECT *, row_number() OVER () AS __silt_id FROM (SELECT {0}, {1} AS __silt_has_values, "
        "max(2 * {2} + {1}::BIGINT) OVER w % 2 = 0 OR max({2}) OVER w < {3} AS __silt_is_gone "
        "FROM {4} WINDOW w AS (PARTITION BY {5}) "
        "QUALIFY row_number() OVER (PARTITION BY {5} ORDER BY {1} DESC, {2} DESC) = 1)",
        engine::QuoteNames(names_), GivesValues(), kSequenceColumn,
        rows_.truncations.empty() ? -1 : rows_.truncations.back(), Typed(rows_.query),
        engine::QuoteNames(rows_.key));
  }

  // Of equal rows, as many go as their weight in `net` is below 0.
  table::RowsByFile FindRemoved(const std::string& net) const {
    int64_t count = 0;
    const engine::Relation removed = session_.Materialize(
        fmt::format("SELECT *, row_number() OVER () AS __silt_id FROM {} WHERE {} < 0", net,
                    kWeightColumn),
        &count);
    if (count == 0) {
      return {};
    }
    const engine::Relation stored = change_.RowsWithKeys(
        {.keys = names_,
         .wanted = fmt::format("SELECT {} FROM {}", engine::QuoteNames(names_), removed.sql()),
         .wanted_count = count,
         .columns =
             keeps_deleted_ ? std::vector<std::string>{kDeletedColumn} : std::vector<std::string>(),
         .copies_all = true});
    return table::FindCopies(session_, names_,
                             fmt::format("(FROM {} t WHERE {})", WithPositions(stored), IsLive()),
                             removed.sql());
  }

  std::string WithPositions(const engine::Relation& stored) const {
    return fmt::format("(SELECT {}, {}, {}{} FROM {})", kFileColumn, kRowColumn,
                       engine::QuoteNames(names_),
                       keeps_deleted_ ? fmt::format(", {}", kDeletedColumn) : "", stored.sql());
  }

  std::string AsTableRows(const std::string& query, const char* is_deleted) const {
    const std::string rows = fmt::format(
        "SELECT {}{} FROM ({})", engine::QuoteNames(names_),
        keeps_deleted_
            ? fmt::format(", {} AS {}, now() AS {}", is_deleted, kDeletedColumn, kChangedAtColumn)
            : "",
        query);
    return table::RowsByName(session_, change_.schema(), session_.Describe(rows), rows);
  }

  static std::string MarkedDeleted(const engine::Relation& stored) {
    return fmt::format("SELECT * REPLACE (true AS {}, now() AS {}) FROM {}", kDeletedColumn,
                       kChangedAtColumn, stored.sql());
  }

  table::Change& change_;
  engine::Session& session_;
  const Rows& rows_;
  bool keeps_deleted_;
  schema::Schema columns_;  // Those of the table that the batch gives.
  std::vector<std::string> names_;
};

}  // namespace

Rows AsLiveRows(Rows rows) {
  rows.query = fmt::format("SELECT *, false AS {}, now() AS {} FROM {}", kDeletedColumn,
                           kChangedAtColumn, engine::Enclose(rows.query));
  rows.columns.push_back({kDeletedColumn, {schema::TypeId::kBoolean}});
  rows.columns.push_back({kChangedAtColumn, {schema::TypeId::kTimestamp}});
  return rows;
}

table::RowCounts ApplyByKey(table::Change& change, const Rows& rows) {
  const table::UpsertRule rule{
      .keys = rows.key, .takes_change_rows = true, .deletes_missing = StandsForAllRows(rows)};
  const table::UpsertBatch batch(change, rule, rows.columns, SinceTruncation(rows));
  const table::RowCounts counts = table::Upsert(change, rule, batch);
  return counts.Of(batch.query_size(), counts.written());
}

table::RowCounts ApplyKeepingDeleted(table::Change& change, const Rows& rows) {
  return ReplicaBatch(change, rows, true).ApplyKeepingDeleted();
}

table::RowCounts ApplyToBag(table::Change& change, const Rows& rows, bool keeps_deleted) {
  return ReplicaBatch(change, rows, keeps_deleted).ApplyToBag();
}

}  // namespace silt::kinds
