#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/change.h"

namespace silt::table {

using Files = std::vector<schema::DataFile>;

std::vector<Files> ByPartition(const Files& files);
// Groups neighbouring files up to the target size, leaving out groups that would not change.
std::vector<Files> PackIntoBins(const Files& files, int64_t target_bytes);

// Merges small files and applies deletion vectors. With `zorder_by`, rewrites each partition so
// that rows close in all those columns or struct fields lie in the same file. `condition` may use
// only partition columns. A clustered table is ordered by its own columns, and if `is_full`, that
// goes for all of the files that silt may cluster.
void Optimize(Change& change, const std::optional<std::string>& condition,
              const std::vector<std::vector<std::string>>& zorder_by, bool is_full = false);

// Throws if only the table's catalog may compact it and delete its files.
void CheckAllowsUpkeep(const lake::Transaction& transaction);

// Rewrites the files that still store deleted rows or dropped columns. `condition` is as above.
void RewriteSoftDeleted(Change& change, const std::optional<std::string>& condition);

}  // namespace silt::table
