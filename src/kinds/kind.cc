#include "kinds/kind.h"

#include <map>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/constraints.h"
#include "table/upsert.h"

namespace silt::kinds {

std::map<std::string, KindMaker>& Kinds() {
  static std::map<std::string, KindMaker> makers = {
#define SILT_KIND(name, maker) {name, maker},
#include "kinds/list.h"
#undef SILT_KIND
  };
  return makers;
}

std::unique_ptr<Kind> MakeKind(const project::Model& model) {
  return model.kind.Choose("kind", Kinds())(model);
}

project::KindTraits WithCommonOptions(const project::Clause& clause, project::KindTraits traits) {
  if (const project::Option* lookback = clause.Find("lookback")) {
    traits.lookback = lookback->Count();
  }
  if (const project::Option* batch_size = clause.Find("batch_size")) {
    traits.batch_size = batch_size->PositiveInteger();
  }
  traits.keeps_history = clause.Flag("disable_restatement", traits.keeps_history);
  return traits;
}

void RequireColumns(const project::Option& option, const std::vector<std::string>& names,
                    const schema::Schema& columns) {
  for (const std::string& name : names) {
    if (schema::FindField(columns, name) == nullptr) {
      option.place().Fail(fmt::format("{} names {}, which the query does not give. {}",
                                      option.name(), name,
                                      Suggest(name, schema::FieldNames(columns))));
    }
  }
}

std::string SinceTruncation(const Rows& rows) {
  return rows.truncations.empty()
             ? rows.query
             : fmt::format("FROM {} WHERE {} > {}", engine::Enclose(rows.query),
                           table::kSequenceColumn, rows.truncations.back());
}

Rows Computed(Rows rows) {
  if (rows.delegate != nullptr) {
    rows.query = rows.delegate->Compute(rows);
    rows.delegate = nullptr;
  }
  return rows;
}

table::RowCounts AppendRows(table::Change& change, const Rows& rows,
                            const std::vector<std::string>& sort_by) {
  if (rows.delegate != nullptr) {
    return {.inserted = rows.delegate->Append(change, rows, sort_by)};
  }
  table::RowOrder order;
  std::ranges::transform(sort_by, std::back_inserter(order.sort_by), engine::QuoteName);
  const std::string query =
      table::RowsByName(change.session(), change.schema(), rows.columns, rows.query);
  return {.inserted = change.Append({.inserted = {query}}, order)};
}

lake::Operation MergeOperation(const std::vector<std::string>& keys,
                               const table::RowCounts& counts) {
  return {"MERGE",
          {{"uniqueKey", ToText(keys)}},
          {{"numTargetRowsInserted", counts.inserted},
           {"numTargetRowsUpdated", counts.updated},
           {"numTargetRowsDeleted", counts.deleted}}};
}

}  // namespace silt::kinds
