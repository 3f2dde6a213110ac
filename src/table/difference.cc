#include "table/difference.h"

#include "engine/sql/quote.h"
#include "table/bags.h"
#include "table/constraints.h"
#include "table/keys.h"

namespace silt::table {

RowsByFile FindCopies(engine::Session& session, const std::vector<std::string>& columns,
                      const std::string& stored, const std::string& removed) {
  const RowsByFile found = session.CollectRows(
      fmt::format("SELECT t.{}, t.{} FROM {} t JOIN {} r ON {} "
                  "QUALIFY row_number() OVER (PARTITION BY r.__silt_id) <= -r.{}",
                  engine::kFileColumn, engine::kRowColumn, stored, removed,
                  KeyCondition(session, columns, "t", "r", removed), kWeightColumn));
  if (CountRows(found) !=
      session.QueryInteger(fmt::format("SELECT -sum({}) FROM {}", kWeightColumn, removed))) {
    throw RowsNotThere("its table lacks rows that its changes take away");
  }
  return found;
}

Difference::Difference(Change& change, const std::string& weighted, bool has_removals)
    : change_(&change),
      names_(schema::FieldNames(change.schema())),
      has_removals_(has_removals),
      is_removed_(fmt::format("{} < 0", kWeightColumn)) {
  const std::string columns = engine::QuoteNames(names_);
  rows_ =
      change.session().Materialize(has_removals ? SumWeights(names_, weighted) : weighted, &count_);
  added_ = fmt::format(
      "SELECT {0} FROM {1} WHERE {2} = 1 UNION ALL "
      "SELECT {0} FROM (SELECT *, unnest(range({2})) AS __silt_copy FROM {1} WHERE {2} > 1)",
      columns, rows_.sql(), kWeightColumn);
}

Difference Difference::Between(Change& change, const std::string& new_rows,
                               const std::string& old_rows) {
  return {change,
          Weighted(schema::FieldNames(change.schema()), engine::Enclose(new_rows),
                   engine::Enclose(old_rows)),
          true};
}

void Difference::Screen(const std::function<std::string(const std::string&)>& admit,
                        const std::string& condition) {
  added_ = admit(added_);
  is_removed_ += " AND " + engine::Enclose(condition);
}

RowsByFile Difference::FindRemoved() const {
  engine::Session& session = change_->session();
  int64_t count = 0;
  const engine::Relation removed = session.Materialize(
      fmt::format("SELECT *, row_number() OVER () AS __silt_id FROM {} WHERE {}", rows_.sql(),
                  is_removed_),
      &count);
  if (count == 0) {
    return {};
  }
  const engine::Relation stored = change_->RowsWithKeys(
      {.keys = names_,
       .wanted = fmt::format("SELECT {} FROM {}", engine::QuoteNames(names_), removed.sql()),
       .wanted_count = count,
       .copies_all = true});
  return FindCopies(session, names_, stored.sql(), removed.sql());
}

RowCounts Difference::Apply() {
  if (count_ == 0) {
    return {};
  }
  const RowsByFile removed = has_removals_ ? FindRemoved() : RowsByFile();
  const int64_t inserted = change_->Append({.inserted = {added_}});
  change_->Delete(removed);
  return {.inserted = inserted, .deleted = CountRows(removed)};
}

RowCounts MakeEqual(Change& change, const std::string& query) {
  const engine::Relation stored = change.Rows();
  if (!change.has_rows()) {
    change.session().warehouse().RecordRead(*change.table(), lake::AnyFile);
    return {.inserted = change.Append({.inserted = {query}})};
  }
  return Difference::Between(change, query, "FROM " + stored.sql()).Apply();
}

}  // namespace silt::table
