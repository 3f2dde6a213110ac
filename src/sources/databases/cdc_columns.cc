#include "sources/databases/cdc_columns.h"

#include "base/strings.h"
#include "sources/databases/table_shape.h"

namespace silt::sources::databases {

Columns CdcColumns::Fitted(Columns columns) const {
  where_.Fit(columns);
  for (Column& column : columns) {
    column.is_read |= std::ranges::count(also_read_, column.name) > 0;
    // The log still has the values of a column that has been dropped since.
    if (is_replica_ && FindColumn(origin_.columns, column.name) == nullptr) {
      column.is_excluded = true;
      column.is_read = false;
    }
  }
  return columns;
}

void CdcColumns::Update(const ChangeLog& log, const std::vector<std::string>& loaded_key,
                        bool reads_key) {
  origin_ = log.origin();
  for (Column& column : origin_.columns) {
    column.is_excluded = where_.exclusions().Has(column.name);
    column.is_granted = column.is_granted && !column.is_excluded;
  }
  // The key stays the same for as long as it can.
  layout_ = {log.partial_key()};
  if (const auto keys = UsableKeys(origin_); layout_.key.empty() && !keys.empty()) {
    layout_.key = std::ranges::count(keys, loaded_key) > 0 ? loaded_key : keys[0];
  }
  also_read_ = reads_key ? layout_.key : std::vector<std::string>();
  if (const auto first = std::ranges::find(origin_.columns, false, &Column::is_excluded);
      ReadOnes(Fitted(origin_.columns)).empty() && first != origin_.columns.end()) {
    also_read_.push_back(first->name);
  }
  const Columns fitted = Fitted(origin_.columns);
  for (size_t i = 0; i < fitted.size(); ++i) {
    origin_.columns[i].is_read = fitted[i].is_read;
    if (fitted[i].is_read) {
      layout_.columns.push_back({fitted[i].name, fitted[i].type});
    }
  }
}

Json CdcColumns::Basis(const std::string& definition) const {
  Columns excluded = origin_.columns;
  std::erase_if(excluded, std::not_fn(&Column::is_excluded));
  return {{"key", layout_.key},
          {"excluded", NamesOf(excluded)},
          {"definition", definition + where_.types_text()}};
}

void CdcColumns::Check(ChangeBuffer& changes, const std::vector<std::string>& added) const {
  for (const Column& column : ReadOnes(origin_.columns)) {
    for (const ChangeBuffer::Segment& segment : changes.segments) {
      const Column* then = FindColumn(segment.columns, column.name);
      if (then == nullptr ? !ContainsIgnoreCase(added, column.name)
                          : !IsSameOrWider(then->type, column.type)) {
        changes.Spoil(fmt::format("the column {} was renamed or altered", column.name));
      }
    }
  }
}

engine::Relation CdcColumns::OfferRows(std::shared_ptr<Spool> lines) const {
  return OfferLines(session_, std::move(lines), Fitted(origin_.columns), origin_.name);
}

engine::Relation CdcColumns::OfferChanges(const ChangeBuffer::Segment& segment,
                                          bool with_left_out) const {
  Columns columns = Fitted(segment.columns);
  columns.push_back({table::kChangeTypeColumn, {schema::TypeId::kString}});
  columns.push_back({table::kSequenceColumn, {schema::TypeId::kLong}});
  if (with_left_out) {
    columns.push_back({kLeftOutColumn, {schema::TypeId::kString}});
    columns.push_back({kMovedAtColumn, {schema::TypeId::kLong}});
  }
  return OfferLines(session_, segment.lines, columns, origin_.name);
}

}  // namespace silt::sources::databases
