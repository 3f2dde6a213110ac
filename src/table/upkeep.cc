#include "table/upkeep.h"

#include <algorithm>

#include "base/log.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "lake/properties.h"
#include "schema/statistics.h"
#include "table/optimize.h"

namespace silt::table {
namespace {

constexpr size_t kFilesToMerge = 16;
constexpr int64_t kSmallestTierBytes = kMebibyte;
constexpr int64_t kTierGrowth = 8;
// A scan pays about twice this share for rows that it drops.
constexpr int64_t kMostDeletedPercent = 15;

int TierOf(const schema::DataFile& file) {
  int tier = 0;
  for (int64_t limit = kSmallestTierBytes; file.size_bytes >= limit; limit *= kTierGrowth) {
    ++tier;
  }
  return tier;
}

// Small files are cheap to read whatever is deleted from them, and will be merged anyway.
bool IsLargelyDeleted(const schema::DataFile& file) {
  return file.deletion_vector && TierOf(file) > 0 &&
         100 * file.deleted_rows() >
             kMostDeletedPercent * schema::Statistics::Parse(file.stats).row_count.value_or(0);
}

std::vector<Files> DueGroups(const lake::Snapshot& snapshot) {
  const int64_t target_bytes = lake::Number(snapshot.metadata(), lake::property::kTargetFileSize);
  std::vector<Files> groups;
  for (const Files& partition : ByPartition(snapshot.files())) {
    std::map<int, Files> tiers;
    for (const schema::DataFile& file : partition) {
      if (Member<std::string>(file.other_fields, kClusteringProviderField)
              .value_or(kClusteringProvider) != kClusteringProvider) {
        continue;
      }
      if (IsLargelyDeleted(file)) {
        groups.push_back({file});
      } else if (file.size_bytes < target_bytes / 2) {
        tiers[TierOf(file)].push_back(file);
      }
    }
    for (const auto& [tier, files] : tiers) {
      if (files.size() >= kFilesToMerge) {
        std::ranges::move(PackIntoBins(files, target_bytes), std::back_inserter(groups));
      }
    }
  }
  return groups;
}

}  // namespace

void CompactIfDue(engine::Session& session, const lake::TablePtr& table,
                  const std::vector<std::string>& sort_by) {
  try {
    Change change(session, table);
    if (!change.transaction().allows_upkeep()) {
      return;
    }
    RowOrder order;
    std::ranges::transform(sort_by, std::back_inserter(order.sort_by), engine::QuoteName);
    for (const Files& files : DueGroups(*change.base())) {
      change.Rearrange(files, change.metadata().clustering_columns.empty() ? order : RowOrder());
    }
    if (!change.empty()) {
      change.Commit({.name = "OPTIMIZE", .parameters = {{"auto", "true"}}});
    }
  } catch (const lake::ConflictError&) {
    return;  // The next commit tries again.
  } catch (const std::exception& error) {
    Warn(fmt::format("the commit stands, but {} could not be compacted: {}", table->root(),
                     error.what()));
  }
}

}  // namespace silt::table
