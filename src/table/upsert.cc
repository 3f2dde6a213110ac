#include "table/upsert.h"

#include <algorithm>

#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "table/edit.h"
#include "table/upsert_batch.h"

namespace silt::table {
namespace {

// What is to become of a stored row whose key is in the batch.
enum Verdict : uint8_t { kKeep, kReplace, kUndecided, kRemove };

// Finds the stored rows by reading only the key and order_by columns. Other columns are read for
// just those rows that order_by leaves undecided.
class Matcher {
 public:
  Matcher(Change& change, const UpsertRule& rule, const UpsertBatch& batch)
      : change_(change), session_(change.session()), rule_(rule), batch_(batch) {
    const engine::Relation stored =
        rule.deletes_missing ? change.Rows() : change.RowsWithKeys(batch.KeyLookup());
    // The WHERE passes all rows. DuckDB hands the scan a Bloom filter of the keys, which is much
    // cheaper than probing, only if the join's small side is filtered.
    matches_ = session_.Materialize(fmt::format(
        "SELECT t.{} AS file, t.{} AS position, b.rowid AS id, ({})::UTINYINT AS verdict "
        "FROM {} t JOIN {} b ON {} WHERE b.rowid % 1 = 0",
        engine::kFileColumn, engine::kRowColumn, FirstVerdict(), stored.sql(), batch.sql(),
        SameKey()));
    CheckStoredKeys();
    Decide();
  }

  const std::string& sql() const { return matches_.sql(); }

  RowsByFile RowsWith(Verdict verdict, std::string_view limit = "") const {
    return session_.CollectRows(fmt::format("SELECT file, position FROM {} WHERE verdict = {} {}",
                                            sql(), int{verdict}, limit));
  }

 private:
  // Only "=" makes the join hand the batch's range of keys to the scan.
  std::string SameKey() const {
    std::vector<std::string> tests;
    tests.reserve(rule_.keys.size());
    for (const std::string& key : rule_.keys) {
      tests.push_back(fmt::format("{} {} {}", engine::QuoteColumn("t", key),
                                  batch_.HasNullIn(key) ? "IS NOT DISTINCT FROM" : "=",
                                  batch_.Column("b", key)));
    }
    return Join(tests, " AND ");
  }

  std::string FirstVerdict() const {
    std::string by_order;
    for (const std::string& name : rule_.order_by) {
      by_order += fmt::format(
          "WHEN {0} > {1} OR ({1} IS NULL AND {0} IS NOT NULL) THEN {2} "
          "WHEN {0} IS DISTINCT FROM {1} THEN {3} ",
          batch_.Column("b", name), engine::QuoteColumn("t", name), int{kReplace}, int{kKeep});
    }
    const std::string verdict = by_order.empty()
                                    ? std::to_string(kUndecided)
                                    : fmt::format("CASE {} ELSE {} END", by_order, int{kUndecided});
    if (!rule_.has_deletes()) {
      return verdict;
    }
    const std::string is_older =
        by_order.empty() ? "false"
                         : fmt::format("{} AND ({}) = {}",
                                       rule_.takes_change_rows
                                           ? batch_.Column("b", rule_.order_by[0]) + " IS NOT NULL"
                                           : "true",
                                       verdict, int{kKeep});
    return fmt::format(
        "CASE WHEN b.is_delete THEN if({}, {}, {}) "
        "WHEN b.is_reborn AND ({}) = {} THEN {} ELSE {} END",
        is_older, int{kKeep}, int{kRemove}, verdict, int{kKeep}, int{kReplace}, verdict);
  }

  // Another program, or an earlier unique_key, may have left a key in the table twice.
  void CheckStoredKeys() const {
    const auto repeated = session_.Query(
        fmt::format("SELECT id FROM {} GROUP BY id HAVING count(*) > 1 LIMIT 1", sql()));
    if (!repeated.empty()) {
      throw Error(
          "the table holds several rows with the key {}. Delete all but one, or rebuild the model "
          "with --full-refresh.",
          batch_.ShowKey("WHERE rowid = " + repeated[0][0].value_or("")));
    }
  }

  // FROM and WHERE for these stored rows as t, each beside its row b of the batch.
  std::string Pairs(const engine::Relation& stored) const {
    return fmt::format(
        "FROM {} t JOIN {} m ON t.{} = m.file AND t.{} = m.position "
        "JOIN {} b ON b.rowid = m.id WHERE m.verdict = {}",
        stored.sql(), sql(), engine::kFileColumn, engine::kRowColumn, batch_.sql(),
        int{kUndecided});
  }

  std::vector<std::string> Differences(const std::vector<std::string>& columns) const {
    std::vector<std::string> tests;
    tests.reserve(columns.size());
    for (const std::string& name : columns) {
      tests.push_back(engine::QuoteColumn("t", name) + " IS DISTINCT FROM " +
                      batch_.Column("b", name));
    }
    return tests;
  }

  // The column that differs in most of a sample of the undecided rows, if it settles enough of them
  // to be worth a pass of its own. Text is dearer to read than numbers.
  std::optional<std::string> MostTelling(const std::vector<std::string>& columns) const {
    const engine::Relation sample = change_.RowsAt(RowsWith(kUndecided, "ORDER BY 1, 2 LIMIT 500"));
    const engine::Row counts =
        session_.Query(fmt::format("SELECT count(*), count_if({}) {}",
                                   Join(Differences(columns), "), count_if("), Pairs(sample)))[0];
    const auto count = [&](size_t i) { return ParseInteger(counts[i].value_or("")).value_or(0); };
    std::optional<std::string> best;
    double best_score = 0.25 * static_cast<double>(count(0));
    for (size_t i = 0; i < columns.size(); ++i) {
      const schema::DataType& type = schema::FindField(change_.schema(), columns[i])->type;
      const bool is_dear = type.IsNested() || type.id == schema::TypeId::kString;
      const double score = static_cast<double>(count(i + 1)) * (is_dear ? 0.9 : 1);
      if (score > best_score) {
        best_score = score;
        best = columns[i];
      }
    }
    return best;
  }

  void ReplaceWhere(const engine::Relation& stored, const std::string& condition) {
    session_.Execute(
        fmt::format("UPDATE {} SET verdict = {} WHERE rowid IN (SELECT m.rowid {} AND ({}))", sql(),
                    int{kReplace}, Pairs(stored), condition));
  }

  // Returns false if the rows are cheaper to compare column by column.
  bool DecideByDigests(const RowsByFile& undecided, const std::vector<std::string>& columns) {
    const auto digests = engine::FetchDigests(session_, change_.FilesAt(undecided), columns);
    if (!digests) {
      return false;
    }
    std::vector<std::string> values;
    for (const std::string& name : columns) {
      values.push_back(
          engine::Cast(batch_.Column("b", name), RequireColumn(change_.schema(), name).type));
    }
    ReplaceWhere(*digests,
                 fmt::format("t.{} <> {}", engine::kDigestColumn, engine::RowDigestSql(values)));
    return true;
  }

  bool IsWorthSampling(const RowsByFile& undecided) const {
    int64_t bytes = 0;
    for (const size_t file : std::views::keys(undecided)) {
      bytes += change_.base()->files().at(file).size_bytes;
    }
    return CountRows(undecided) >= 2000 && bytes >= 8 * kMebibyte;
  }

  void Decide() {
    std::vector<std::string> columns = schema::FieldNames(change_.schema());
    std::erase_if(columns, [&](const std::string& name) {
      return ContainsIgnoreCase(rule_.keys, name) || ContainsIgnoreCase(rule_.order_by, name);
    });
    for (bool is_first = true; !columns.empty(); is_first = false) {
      const RowsByFile undecided = RowsWith(kUndecided);
      if (undecided.empty() || (is_first && DecideByDigests(undecided, columns))) {
        return;
      }
      std::vector<std::string> compared = columns;
      if (columns.size() > 1 && IsWorthSampling(undecided)) {
        if (const auto telling = MostTelling(columns)) {
          compared = {*telling};
        }
      }
      ReplaceWhere(change_.RowsAt(undecided), Join(Differences(compared), " OR "));
      std::erase_if(columns, [&](const auto& name) { return ContainsIgnoreCase(compared, name); });
    }
  }

  Change& change_;
  engine::Session& session_;
  const UpsertRule& rule_;
  const UpsertBatch& batch_;
  engine::Relation matches_;
};

}  // namespace

RowCounts Upsert(Change& change, const UpsertRule& rule, const UpsertBatch& batch) {
  if (batch.size() == 0) {
    return {.deleted = rule.deletes_missing ? DeleteWhere(change, "t", "true") : 0};
  }
  const std::string rows = fmt::format(
      "SELECT {} FROM {} b WHERE {}", batch.Outputs("b", schema::FieldNames(change.schema())),
      batch.sql(), rule.has_deletes() ? "NOT b.is_delete" : "true");
  const RowOrder by_key{.sort_by = {engine::QuoteNames(rule.keys)}};
  if (!change.has_rows()) {
    change.session().warehouse().RecordRead(*change.table(), lake::AnyFile);
    return {.inserted = change.Append({.inserted = {rows}}, by_key)};
  }

  const Matcher matcher(change, rule, batch);
  const RowsByFile replaced = matcher.RowsWith(kReplace);
  const RowsByFile removed = rule.has_deletes() ? matcher.RowsWith(kRemove) : RowsByFile();
  RowsByFile missing;
  if (rule.deletes_missing) {
    const RowsByFile matched =
        change.session().CollectRows("SELECT file, position FROM " + matcher.sql());
    missing = FindRows(change.session(), change.RowsExcept(matched), "t", std::nullopt);
  }
  change.Delete(missing);
  change.Supersede(replaced);
  change.Delete(removed);
  const std::string ids = "SELECT id FROM " + matcher.sql();
  const int64_t updated = CountRows(replaced);
  const int64_t written =
      change.Append({.inserted = {fmt::format("{} AND NOT EXISTS (FROM {} m WHERE m.id = b.rowid)",
                                              rows, matcher.sql())},
                     .updated = {fmt::format("{} AND b.rowid IN ({} WHERE verdict = {})", rows, ids,
                                             int{kReplace})},
                     .both = fmt::format("{} AND b.rowid NOT IN ({} WHERE verdict <> {})", rows,
                                         ids, int{kReplace})},
                    by_key);
  return {.inserted = written - updated,
          .updated = updated,
          .deleted = CountRows(removed) + CountRows(missing),
          .applied = written + CountRows(removed)};
}

}  // namespace silt::table
