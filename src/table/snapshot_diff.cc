#include "table/snapshot_diff.h"

#include <unordered_map>

#include "base/strings.h"
#include "engine/sql/comparable.h"
#include "engine/sql/quote.h"
#include "table/bags.h"
#include "table/change.h"
#include "table/evolution.h"
#include "table/keys.h"

namespace silt::table {
namespace {

// The rows that may be in only one of the two.
struct UnsharedRows {
  engine::ScanSpec before;
  engine::ScanSpec after;
};

// A rebuild that changes nothing may well write the same bytes again, under another name.
std::string IdentityOf(const schema::DataFile& file, bool goes_by_digest) {
  const auto digest = Member<std::string>(Member<Json>(file.other_fields, "tags").value_or(Json()),
                                          engine::kDigestTag);
  std::string identity = digest && goes_by_digest ? *digest : file.path;
  for (const auto& [column, value] : file.partition_values) {
    identity += ToText({column, OrNull(value)});
  }
  return identity;
}

UnsharedRows FindUnsharedRows(const lake::Snapshot& before, const lake::Snapshot& after) {
  UnsharedRows rows{engine::ScanSpec::LayoutOf(before), engine::ScanSpec::LayoutOf(after)};
  const bool goes_by_digest =
      before.mapping() == schema::ColumnMapping::kNone && after.mapping() == before.mapping();
  std::unordered_multimap<std::string, const schema::DataFile*> old_files;
  for (const schema::DataFile& file : before.files()) {
    old_files.emplace(IdentityOf(file, goes_by_digest), &file);
  }
  for (const schema::DataFile& file : after.files()) {
    const auto twin = old_files.extract(IdentityOf(file, goes_by_digest));
    if (!twin) {
      rows.after.Add(file);
    } else if (twin.mapped()->DeletionVectorId() != file.DeletionVectorId()) {
      const schema::RowSet old_deleted = before.table()->ReadDeletedRows(*twin.mapped());
      const schema::RowSet new_deleted = after.table()->ReadDeletedRows(file);
      const auto gone = std::make_shared<schema::RowSet>(new_deleted);
      const auto back = std::make_shared<schema::RowSet>(old_deleted);
      *gone -= old_deleted;
      *back -= new_deleted;
      rows.before.Add(*twin.mapped()).only_rows = gone;
      rows.after.Add(file).only_rows = back;
    }
  }
  for (const auto& [identity, file] : old_files) {
    rows.before.Add(*file);
  }
  return rows;
}

// The columns that both have, each in a type that holds the values of both.
schema::Schema CommonColumns(const schema::Schema& before, const schema::Schema& after) {
  schema::Schema columns;
  for (const schema::Field& column : after) {
    if (const schema::Field* old = schema::FindField(before, column.name)) {
      schema::DataType type{schema::TypeId::kString};
      if (schema::SameType(old->type, column.type) || schema::IsWidening(old->type, column.type)) {
        type = column.type;
      } else if (schema::IsWidening(column.type, old->type)) {
        type = old->type;
      } else if (old->type.IsNumber() && column.type.IsNumber()) {
        type = schema::CommonDecimal(old->type, column.type)
                   .value_or(schema::DataType{schema::TypeId::kDouble});
      }
      columns.push_back({column.name, type});
    }
  }
  return columns;
}

class SnapshotDiffer {
 public:
  SnapshotDiffer(engine::Session& session, const lake::Snapshot& before,
                 const lake::Snapshot& after, int sample_count, SnapshotDiff& diff)
      : session_(session),
        sample_count_(sample_count),
        diff_(diff),
        columns_(CommonColumns(before.schema(), after.schema())),
        names_(schema::FieldNames(columns_)),
        rows_(FindUnsharedRows(before, after)) {}

  void Run(const std::vector<std::string>& key) {
    if (columns_.empty()) {
      diff_.added = diff_.rows_after;
      diff_.removed = diff_.rows_before;
      return;
    }
    if (std::ranges::all_of(key, std::bind_front(ContainsIgnoreCase, names_))) {
      diff_.key = key;
    }
    const engine::Relation before = session_.Scan(rows_.before);
    const engine::Relation after = session_.Scan(rows_.after);
    const std::string old_rows = Typed(before);
    const std::string new_rows = Typed(after);
    if (!diff_.key.empty() && !HasRepeatedKey(old_rows) && !HasRepeatedKey(new_rows)) {
      const std::string ranked = "(SELECT *, 1 AS __silt_rank FROM ";
      CountPairs(ranked + old_rows + ")", ranked + new_rows + ")");
      return;
    }
    // Equal rows cancel out first, so that a key that repeats pairs only rows that differ.
    const engine::Relation net =
        session_.Materialize(SumWeights(names_, Weighted(names_, new_rows, old_rows)));
    diff_.key.empty() ? CountBags(net.sql())
                      : CountPairs(Ranked(net.sql(), '<'), Ranked(net.sql(), '>'));
  }

 private:
  std::string Typed(const engine::Relation& rows) const {
    std::vector<std::string> outputs;
    for (const schema::Field& column : columns_) {
      const std::string name = engine::QuoteName(column.name);
      outputs.push_back(engine::Cast(name, column.type) + " AS " + name);
    }
    return fmt::format("(SELECT {} FROM {})", Join(outputs, ", "), rows.sql());
  }

  void CountBags(const std::string& net) {
    for (const bool is_added : {true, false}) {
      const std::string rows =
          fmt::format("FROM {} WHERE {} {} 0", net, kWeightColumn, is_added ? '>' : '<');
      (is_added ? diff_.added : diff_.removed) =
          session_.QueryInteger(fmt::format("SELECT sum(abs({})) {}", kWeightColumn, rows));
      AddSamples(is_added, engine::QuoteNames(names_), rows);
    }
  }

  bool HasRepeatedKey(const std::string& rows) const {
    return !session_
                .Query(fmt::format("SELECT 1 FROM {} GROUP BY {} HAVING count(*) > 1 LIMIT 1", rows,
                                   engine::QuoteNames(diff_.key)))
                .empty();
  }

  // The rows whose weight has this sign, each with its place among those of its key.
  std::string Ranked(const std::string& net, char sign) const {
    return fmt::format(
        "(SELECT *, row_number() OVER (PARTITION BY {0} ORDER BY {1}) AS __silt_rank FROM "
        "(SELECT *, unnest(range(abs({2}))) FROM {3} WHERE {2} {4} 0))",
        engine::QuoteNames(diff_.key), engine::QuoteNames(names_), kWeightColumn, net, sign);
  }

  std::string Paired(const std::string& before, const std::string& after) const {
    return fmt::format("FROM {} b FULL JOIN {} a ON {} AND a.__silt_rank = b.__silt_rank", before,
                       after, SameKey(diff_.key, "a", "b"));
  }

  // The one join of all rows keeps only the keys, and what has become of each.
  void CountPairs(const std::string& before, const std::string& after) {
    std::string outputs =
        "CASE WHEN b.__silt_rank IS NULL THEN 0 WHEN a.__silt_rank IS NULL THEN 1 ELSE 2 "
        "END::TINYINT AS __silt_fate";
    for (const std::string& name : diff_.key) {
      outputs += fmt::format(", coalesce(a.{0}, b.{0}) AS {0}", engine::QuoteName(name));
    }
    std::string differs = "__silt_fate < 2";
    std::string counts =
        "count_if(__silt_fate = 0), count_if(__silt_fate = 1), count_if(__silt_fate = 2)";
    for (size_t i = 0; i < names_.size(); ++i) {
      outputs += fmt::format(", a.{0} IS DISTINCT FROM b.{0} AS __silt_{1}",
                             engine::QuoteName(names_[i]), i);
      differs += fmt::format(" OR __silt_{}", i);
      counts += fmt::format(", count_if(__silt_fate = 2 AND __silt_{})", i);
    }
    const engine::Relation fates = session_.Materialize(
        fmt::format("FROM (SELECT {} {}) WHERE {}", outputs, Paired(before, after), differs));
    const engine::Row totals =
        session_.Query(fmt::format("SELECT {} FROM {}", counts, fates.sql()))[0];
    diff_.added = engine::IntegerOf(totals[0]);
    diff_.removed = engine::IntegerOf(totals[1]);
    diff_.changed = engine::IntegerOf(totals[2]);
    for (size_t i = 0; i < names_.size(); ++i) {
      if (const int64_t count = engine::IntegerOf(totals[3 + i]); count > 0) {
        diff_.changed_columns.emplace_back(names_[i], count);
      }
    }
    SamplePairs(before, after, fates.sql());
  }

  void SamplePairs(const std::string& before, const std::string& after, const std::string& fates) {
    std::vector<std::string> firsts;
    for (const int fate : {0, 1, 2}) {
      firsts.push_back(
          fmt::format("(SELECT {} FROM {} WHERE __silt_fate = {} ORDER BY ALL LIMIT {})",
                      engine::QuoteNames(diff_.key), fates, fate, sample_count_));
    }
    const engine::Relation keys = session_.Materialize(Join(firsts, " UNION "));
    const std::string is_wanted = KeyCondition(session_, diff_.key, "r", "k", keys.sql());
    const auto wanted = [&](const std::string& rows) {
      return session_.Materialize(
          fmt::format("FROM {} r SEMI JOIN {} k ON {}", rows, keys.sql(), is_wanted));
    };
    const engine::Relation old_rows = wanted(before);
    const engine::Relation new_rows = wanted(after);
    const std::string pairs = Paired(old_rows.sql(), new_rows.sql());
    AddChangedSamples(pairs + " WHERE a.__silt_rank = b.__silt_rank");
    AddSamples(true, QualifiedNames("a", names_), pairs + " WHERE b.__silt_rank IS NULL");
    AddSamples(false, QualifiedNames("b", names_), pairs + " WHERE a.__silt_rank IS NULL");
  }

  void AddSamples(bool is_added, const std::string& outputs, const std::string& rows) {
    for (const engine::Row& row : session_.Query(
             fmt::format("SELECT {} {} ORDER BY ALL LIMIT {}", outputs, rows, sample_count_))) {
      SnapshotDiff::Sample& sample = diff_.samples.emplace_back(is_added ? "added" : "removed");
      for (size_t i = 0; i < names_.size(); ++i) {
        (is_added ? sample.after : sample.before).emplace_back(names_[i], OrNull(row[i]));
      }
    }
  }

  void AddChangedSamples(const std::string& pairs) {
    for (const engine::Row& row : session_.Query(fmt::format(
             "SELECT {}, {} {} ORDER BY {} LIMIT {}", QualifiedNames("b", names_),
             QualifiedNames("a", names_), pairs, QualifiedNames("a", diff_.key), sample_count_))) {
      SnapshotDiff::Sample& sample = diff_.samples.emplace_back("changed");
      for (size_t i = 0; i < names_.size(); ++i) {
        if (row[i] != row[names_.size() + i] || ContainsIgnoreCase(diff_.key, names_[i])) {
          sample.before.emplace_back(names_[i], OrNull(row[i]));
          sample.after.emplace_back(names_[i], OrNull(row[names_.size() + i]));
        }
      }
    }
  }

  engine::Session& session_;
  int sample_count_;
  SnapshotDiff& diff_;
  schema::Schema columns_;
  std::vector<std::string> names_;
  UnsharedRows rows_;
};

// In the order of the first.
std::vector<std::string> SharedColumnNames(const lake::Snapshot& one, const lake::Snapshot& other) {
  std::vector<std::string> names;
  for (const schema::Field& column : one.schema()) {
    if (schema::FindField(other.schema(), column.name) != nullptr) {
      names.push_back(Lower(column.name));
    }
  }
  return names;
}

}  // namespace

bool HaveSameRows(engine::Session& session, const lake::SnapshotPtr& before,
                  const lake::SnapshotPtr& after, const std::set<std::string>& columns) {
  for (const std::string& name : columns) {
    const schema::Field* old = schema::FindField(before->schema(), name);
    const schema::Field* now = schema::FindField(after->schema(), name);
    if (old == nullptr || now == nullptr || old->name != now->name ||
        !schema::SameType(old->type, now->type)) {
      return false;
    }
  }
  const UnsharedRows rows = FindUnsharedRows(*before, *after);
  if (CountLiveRows(session, rows.before) != CountLiveRows(session, rows.after)) {
    return false;
  }
  if (columns.empty()) {
    return true;
  }
  const std::vector<std::string> names(columns.begin(), columns.end());
  const engine::Relation old_rows = session.Scan(rows.before);
  const engine::Relation new_rows = session.Scan(rows.after);
  const std::string weighted = Weighted(names, new_rows.sql(), old_rows.sql());
  // DuckDB's own hash of a nested value leaves some of its shape out.
  std::vector<std::string> values;
  for (const std::string& name : names) {
    const bool is_nested = schema::FindField(after->schema(), name)->type.IsNested();
    values.push_back(is_nested ? engine::ComparableBytesSql({engine::QuoteName(name)})
                               : engine::QuoteName(name));
  }
  return session.QueryInteger(
             fmt::format("SELECT (sum(hash(hash({}))::HUGEINT * {}) <> 0)::INT FROM ({})",
                         Join(values, ", "), kWeightColumn, weighted)) == 0;
}

SnapshotDiff DiffSnapshots(engine::Session& session, const lake::SnapshotPtr& before,
                           const lake::SnapshotPtr& after, const std::vector<std::string>& key,
                           int sample_count) {
  SnapshotDiff diff;
  diff.rows_before = before ? CountLiveRows(session, engine::ScanSpec::Of(before)) : 0;
  diff.rows_after = after ? CountLiveRows(session, engine::ScanSpec::Of(after)) : 0;
  diff.column_changes = SchemaDifferences(before ? before->schema() : schema::Schema(),
                                          after ? after->schema() : schema::Schema());
  if (before && after) {
    if (SharedColumnNames(*before, *after) != SharedColumnNames(*after, *before)) {
      diff.column_changes.emplace_back("puts its columns in another order");
    }
    SnapshotDiffer(session, *before, *after, sample_count, diff).Run(key);
    return diff;
  }
  diff.added = diff.rows_after;
  diff.removed = diff.rows_before;
  if (after) {
    const engine::Relation rows = session.Scan(engine::ScanSpec::Of(after));
    for (const engine::Row& row :
         session.Query(fmt::format("FROM {} LIMIT {}", rows.sql(), sample_count))) {
      SnapshotDiff::Sample& sample = diff.samples.emplace_back("added");
      for (size_t i = 0; i < row.size(); ++i) {
        sample.after.emplace_back(after->schema()[i].name, OrNull(row[i]));
      }
    }
  }
  return diff;
}

}  // namespace silt::table
