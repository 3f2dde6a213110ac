#include "kinds/scd2_batch.h"

#include "base/strings.h"
#include "engine/sql/comparable.h"
#include "engine/sql/quote.h"
#include "table/constraints.h"
#include "table/keys.h"
#include "table/upsert.h"

namespace silt::kinds {
namespace {

using engine::QuoteColumn;
using engine::QuoteName;

// Where rows are dated by their data and come by interval, so is their absence.
int64_t TimeOfBatch(const VersionRule& rule, const project::Bindings& bindings) {
  return bindings.interval && !rule.updated_at.empty() ? bindings.interval->start_micros
                                                       : *bindings.now_micros;
}

class VersionWriter {
 public:
  VersionWriter(table::Change& change, const VersionRule& rule, const Rows& rows)
      : change_(change),
        session_(change.session()),
        rule_(rule),
        rows_(rows),
        columns_(change.schema()),
        time_type_(schema::FindField(columns_, rule.valid_from)->type),
        now_(engine::Cast(engine::QuoteTime(TimeOfBatch(rule, rows.bindings)), time_type_)),
        keys_(engine::QuoteNames(rule.keys)) {
    std::erase_if(columns_, [&](const schema::Field& column) {
      return ContainsIgnoreCase({rule.valid_from, rule.valid_to}, column.name);
    });
  }

  table::RowCounts Run() {
    rows_.are_changes ? ReadChangeRows() : ReadPlainRows();
    NumberVersions();
    CheckDates();
    ReadStored();
    const engine::Relation added = session_.Materialize(NewVersions());
    const engine::Relation closings = session_.Materialize(Closings(added));
    const table::RowsByFile closed =
        session_.CollectRows("SELECT __silt_at_file, __silt_at_row FROM " + closings.sql());
    change_.Supersede(closed);
    const std::vector<std::string> names = schema::FieldNames(change_.schema());
    const engine::Relation old_rows = engine::Fetch(session_, change_.FilesAt(closed), names);
    const std::string updated = fmt::format(
        "SELECT * EXCLUDE (__silt_until) REPLACE (__silt_until AS {}) FROM (SELECT {}, "
        "c.__silt_until FROM {} t JOIN {} c "
        "ON t.{} = c.__silt_at_file AND t.{} = c.__silt_at_row)",
        QuoteName(rule_.valid_to), table::QualifiedNames("t", names), old_rows.sql(),
        closings.sql(), engine::kFileColumn, engine::kRowColumn);
    const std::string inserted = fmt::format(
        "SELECT {} FROM (SELECT v.*, a.{}, a.{} FROM {} v JOIN {} a ON v.{} = a.__silt_id)",
        engine::QuoteNames(names), QuoteName(rule_.valid_from), QuoteName(rule_.valid_to),
        versions_.sql(), added.sql(), version_id_);
    const int64_t written =
        change_.Append({.inserted = {inserted}, .updated = {updated}}, {.sort_by = {keys_}});
    const table::RowCounts counts{written - table::CountRows(closed), table::CountRows(closed)};
    const int64_t deletions =
        session_.QueryInteger("SELECT count_if(__silt_gone) FROM " + batch_keys_.sql());
    return counts.Of(row_count_, counts.inserted + std::min(counts.updated, deletions));
  }

 private:
  bool is_dated() const { return !rule_.updated_at.empty(); }
  // What tells the batch's versions apart.
  std::string VersionKey() const {
    return is_dated() ? keys_ + ", " + QuoteName(rule_.updated_at) : keys_;
  }
  std::string TimeOf(std::string_view alias) const {
    return is_dated() ? fmt::format("{}::TIMESTAMPTZ", QuoteColumn(alias, rule_.updated_at)) : now_;
  }

  void ReadPlainRows() {
    versions_ = session_.Materialize(
        table::RowsAsStored(change_, columns_, rows_.columns, rows_.query), &row_count_);
    table::ReportNulls(session_, rule_.keys, versions_.sql(), rows_.on_null);
    int64_t key_count = 0;
    batch_keys_ = session_.Materialize(
        fmt::format("SELECT DISTINCT {}, false AS __silt_gone FROM {}", keys_, versions_.sql()),
        &key_count);
    if (key_count == row_count_) {
      return;
    }
    versions_ = session_.Materialize("SELECT DISTINCT * FROM " + versions_.sql());
    const auto tie = session_.ShowRows(
        fmt::format("SELECT {0} FROM {1} GROUP BY {0} HAVING count(*) > 1 ORDER BY ALL",
                    VersionKey(), versions_.sql()),
        1);
    if (!tie.empty()) {
      throw table::KeyTieError(
          "rows of this batch share {} and differ, with nothing to order them. Fix the input, or "
          "{}.",
          tie[0],
          is_dated() ? "keep one of them with QUALIFY"
                     : "name in updated_at_name a column that dates the rows");
    }
  }

  void ReadChangeRows() {
    schema::Schema columns = columns_;
    columns.push_back({table::kChangeTypeColumn, {schema::TypeId::kString}});
    columns.push_back(*schema::FindField(rows_.columns, table::kSequenceColumn));
    const engine::Relation changes = session_.Materialize(
        fmt::format("SELECT *, {} IN ({}, {}) AS __silt_gone FROM {}", table::kChangeTypeColumn,
                    engine::QuoteText(table::kDelete), engine::QuoteText(table::kPreimage),
                    engine::Enclose(table::RowsAsStored(change_, columns, rows_.columns,
                                                        SinceTruncation(rows_)))),
        &row_count_);
    table::ReportNulls(session_, rule_.keys, changes.sql(), rows_.on_null);
    const auto last_by = [&](const std::string& key) {
      return fmt::format("row_number() OVER (PARTITION BY {} ORDER BY {} DESC, __silt_gone) = 1",
                         key, table::kSequenceColumn);
    };
    batch_keys_ = session_.Materialize(fmt::format("SELECT {}, __silt_gone FROM {} QUALIFY {}",
                                                   keys_, changes.sql(), last_by(keys_)));
    versions_ = session_.Materialize(
        fmt::format("SELECT {} FROM {} WHERE {} QUALIFY {} AND NOT __silt_gone",
                    engine::QuoteNames(schema::FieldNames(columns_)), changes.sql(),
                    is_dated() ? "NOT __silt_gone" : "true", last_by(VersionKey())));
  }

  // A column of the user's may hide `rowid`.
  void NumberVersions() {
    if (schema::FindField(columns_, version_id_) != nullptr) {
      version_id_ = "__silt_id";
      versions_ = session_.Materialize(
          fmt::format("SELECT *, row_number() OVER () AS __silt_id FROM {}", versions_.sql()));
    }
  }

  // What decides about a row, in few columns however wide the table is: the key, the date, and in
  // __silt_values bytes that are equal just where the compared columns are.
  std::string DecidingColumns(std::string_view alias) const {
    std::vector<std::string> names = rule_.keys;
    if (is_dated() && !ContainsIgnoreCase(names, rule_.updated_at)) {
      names.push_back(rule_.updated_at);
    }
    std::vector<std::string> values = {"true"};
    for (const std::string& name : Compared()) {
      values.push_back(
          engine::Cast(QuoteColumn(alias, name), schema::FindField(columns_, name)->type));
    }
    return fmt::format("{}, {} AS __silt_values", table::QualifiedNames(alias, names),
                       engine::ComparableBytesSql(values));
  }

  void CheckDates() const {
    const auto undated =
        is_dated() ? session_.ShowRows(fmt::format("SELECT {} FROM {} WHERE {} IS NULL", keys_,
                                                   versions_.sql(), QuoteName(rule_.updated_at)),
                                       1)
                   : std::vector<std::string>();
    if (!undated.empty()) {
      throw Error("{} is NULL for {}, so that version has no date. Give it one with coalesce().",
                  rule_.updated_at, undated[0]);
    }
  }

  std::vector<std::string> Compared() const {
    if (!rule_.compares_columns || !rule_.compared.empty()) {
      return rule_.compared;
    }
    std::vector<std::string> names = schema::FieldNames(columns_);
    std::erase_if(names, [&](const std::string& name) {
      return ContainsIgnoreCase(rule_.keys, name) || EqualsIgnoreCase(name, rule_.updated_at) ||
             schema::FindField(rows_.columns, name) == nullptr;
    });
    return names;
  }

  // The last version of each of the batch's keys, with only the columns that decide.
  void ReadStored() {
    std::vector<std::string> names = rule_.keys;
    std::vector<std::string> others = Compared();
    others.insert(others.end(), {rule_.valid_from, rule_.valid_to, rule_.updated_at});
    for (const std::string& name : others) {
      if (!name.empty() && !ContainsIgnoreCase(names, name)) {
        names.push_back(name);
      }
    }
    const engine::Relation candidates =
        change_.RowsWithKeys({.keys = rule_.keys,
                              .wanted = fmt::format("SELECT {} FROM {}", keys_, batch_keys_.sql()),
                              .wanted_count = row_count_,
                              .columns = names,
                              .copies_all = true});
    stored_ = session_.Materialize(fmt::format(
        "SELECT {0}, t.{1} AS __silt_at_file, t.{2} AS __silt_at_row, k.__silt_gone, "
        "{3} IS NULL AS __silt_open FROM {4} t JOIN {5} k ON {6} "
        "QUALIFY row_number() OVER (PARTITION BY {7} ORDER BY {3} DESC NULLS FIRST, {8} DESC) = 1",
        DecidingColumns("t") + ", " +
            table::QualifiedNames("t", {rule_.valid_from, rule_.valid_to}),
        engine::kFileColumn, engine::kRowColumn, QuoteColumn("t", rule_.valid_to), candidates.sql(),
        batch_keys_.sql(), table::KeyCondition(session_, rule_.keys, "t", "k", batch_keys_.sql()),
        table::QualifiedNames("t", rule_.keys), QuoteColumn("t", rule_.valid_from)));
  }

  // Over the batch's version v and the stored s, in the window w of v's key.
  std::string IsNewVersion() const {
    return rule_.compares_columns ? "if(row_number() OVER w = 1, s.__silt_open IS NOT TRUE OR "
                                    "v.__silt_values <> s.__silt_values, "
                                    "v.__silt_values <> lag(v.__silt_values) OVER w)"
                                  : "row_number() OVER w > 0";
  }

  // A key that was closed comes back with the batch's newest row, however old that is.
  std::string IsNotOld() const {
    if (!is_dated()) {
      return "true";
    }
    return fmt::format("{0} IS NULL OR {1} {2} {0} OR (NOT s.__silt_open AND v.__silt_is_newest)",
                       TimeOf("s"), TimeOf("v"), rule_.compares_columns ? ">=" : ">");
  }

  std::string NewVersions() const {
    const std::string valid_from = QuoteName(rule_.valid_from);
    const std::string valid_to = QuoteName(rule_.valid_to);
    const std::string window =
        fmt::format("PARTITION BY {} ORDER BY {}", table::QualifiedNames("v", rule_.keys),
                    is_dated() ? TimeOf("v") : "v.__silt_is_newest");
    const std::string changed = fmt::format(
        "SELECT v.* EXCLUDE (__silt_values), {0} AS __silt_at, s.__silt_open IS NULL AS "
        "__silt_is_new_key "
        "FROM (SELECT *, {1} = max({1}) OVER (PARTITION BY {2}) AS __silt_is_newest FROM {3} v) v "
        "LEFT JOIN {4} s ON {5} WHERE {6} WINDOW w AS ({7}) QUALIFY {8}",
        engine::Cast(fmt::format("greatest({}, s.{}, s.{})", TimeOf("v"), valid_from, valid_to),
                     time_type_),
        TimeOf("v"), keys_,
        fmt::format("(SELECT {}, v.{} AS __silt_id FROM {} v)", DecidingColumns("v"), version_id_,
                    versions_.sql()),
        stored_.sql(), table::SameKey(rule_.keys, "v", "s"), IsNotOld(), window, IsNewVersion());
    const bool from_epoch =
        rule_.new_keys_from_epoch || (rule_.first_load_from_epoch && !change_.has_rows());
    return fmt::format(
        "SELECT v.*, if({0} AND v.__silt_is_new_key AND row_number() OVER w = 1, "
        "least(v.__silt_at, {1}), v.__silt_at) AS {2}, "
        "coalesce(lead(v.__silt_at) OVER w, if(k.__silt_gone, greatest({3}, v.__silt_at), NULL)) "
        "AS {4} FROM ({5}) v JOIN {6} k ON {7} WINDOW w AS ({8})",
        from_epoch, engine::Cast(engine::QuoteTime(0), time_type_), valid_from, now_, valid_to,
        changed, batch_keys_.sql(), table::SameKey(rule_.keys, "v", "k"), window);
  }

  // The positions of the open versions that end, and when.
  std::string Closings(const engine::Relation& added) {
    std::string closings = fmt::format(
        "SELECT __silt_at_file, __silt_at_row, coalesce(v.__silt_at, greatest({0}, s.{1})) AS "
        "__silt_until FROM {2} s LEFT JOIN (SELECT {3}, min(__silt_at) AS __silt_at FROM {4} GROUP "
        "BY ALL) v ON {5} WHERE s.__silt_open AND (v.__silt_at IS NOT NULL OR s.__silt_gone)",
        now_, QuoteName(rule_.valid_from), stored_.sql(), keys_, added.sql(),
        table::SameKey(rule_.keys, "v", "s"));
    if (rows_.are_changes ? !rows_.truncations.empty() : rule_.closes_missing) {
      all_rows_ = change_.Rows();
      closings += fmt::format(
          " UNION ALL SELECT t.{}, t.{}, greatest({}, t.{}) FROM {} t ANTI JOIN {} k ON {} "
          "WHERE t.{} IS NULL",
          engine::kFileColumn, engine::kRowColumn, now_, QuoteName(rule_.valid_from),
          all_rows_.sql(), batch_keys_.sql(), table::SameKey(rule_.keys, "t", "k"),
          QuoteName(rule_.valid_to));
    }
    return closings;
  }

  table::Change& change_;
  engine::Session& session_;
  const VersionRule& rule_;
  const Rows& rows_;
  schema::Schema columns_;  // Without the two of validity.
  schema::DataType time_type_;
  std::string now_;
  std::string keys_;
  engine::Relation versions_;
  std::string version_id_ = "rowid";
  int64_t row_count_ = 0;
  // With __silt_gone, for those whose last change row is a deletion.
  engine::Relation batch_keys_;
  engine::Relation stored_;
  engine::Relation all_rows_;
};

}  // namespace

table::RowCounts WriteVersions(table::Change& change, const VersionRule& rule, const Rows& rows) {
  return VersionWriter(change, rule, rows).Run();
}

}  // namespace silt::kinds
