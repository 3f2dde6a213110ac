#include "kinds/kind.h"

#include <map>

#include "base/strings.h"
#include "engine/quote.h"
#include "table/constraints.h"
#include "table/upsert.h"

namespace silt::kinds {

std::unique_ptr<Kind> MakeKind(const project::Model& model) {
  static const std::map<std::string, std::unique_ptr<Kind> (*)(const project::Model&)> kKinds = {
      {"APPEND", MakeAppend},
      {"APPLY_CHANGES", MakeApplyChanges},
      {"FULL", MakeFull},
      {"INCREMENTAL_BY_PARTITION", MakePartition},
      {"INCREMENTAL_BY_TIME_RANGE", MakeTimeRange},
      {"INCREMENTAL_BY_UNIQUE_KEY", MakeUniqueKey},
      {"MATERIALIZED_VIEW", MakeMaterializedView},
      {"SCD_TYPE_2", MakeScd2},
      {"SCD_TYPE_2_BY_COLUMN", MakeScd2},
      {"SCD_TYPE_2_BY_TIME", MakeScd2},
      {"SEED", MakeFull},
      {"VIEW", MakeView},
      {"WINDOWED", MakeWindowed},
  };
  return model.kind.Choose("kind", kKinds)(model);
}

Traits WithCommonOptions(const project::Clause& clause, Traits traits) {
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
                    const delta::Schema& columns) {
  for (const std::string& name : names) {
    if (delta::FindField(columns, name) == nullptr) {
      option.place().Fail(fmt::format("{} names {}, which the query does not give. {}",
                                      option.name(), name,
                                      Suggest(name, delta::FieldNames(columns))));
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
      table::RowsByName(change.engine(), change.schema(), rows.columns, rows.query);
  return {.inserted = change.Append({.inserted = {query}}, order)};
}

delta::Operation MergeOperation(const std::vector<std::string>& keys,
                                const table::RowCounts& counts) {
  return {"MERGE",
          {{"uniqueKey", ToText(keys)}},
          {{"numTargetRowsInserted", counts.inserted},
           {"numTargetRowsUpdated", counts.updated},
           {"numTargetRowsDeleted", counts.deleted}}};
}

}  // namespace silt::kinds
