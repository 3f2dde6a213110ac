#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kinds/kind.h"
#include "table/merge.h"
#include "table/upsert_batch.h"

namespace silt::kinds {

// An upsert with when_matched or merge_filter, which becomes a MERGE of `source` into `target`.
class CustomMerge {
 public:
  // Nothing if the clause has neither option.
  static std::optional<CustomMerge> Read(const project::Clause& clause);

  table::RowCounts Run(table::Change& change, const table::UpsertRule& rule,
                       const table::UpsertBatch& batch, const project::Bindings& bindings) const;

 private:
  std::optional<project::Option> when_matched_;
  std::optional<std::string> filter_;
};

}  // namespace silt::kinds
