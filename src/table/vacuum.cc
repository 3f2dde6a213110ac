#include "table/vacuum.h"

#include <algorithm>

#include "base/clock.h"
#include "lake/history.h"
#include "storage/path.h"
#include "table/optimize.h"
#include "table/progress.h"

namespace silt::table {

std::vector<std::string> FindGarbage(engine::Session& session, const lake::SnapshotPtr& latest,
                                     int64_t retention_ms, bool is_dry_run) {
  // It refuses a table with a writer feature that may give files a use that silt does not know.
  CheckAllowsUpkeep(*latest->table()->Begin(latest));
  const lake::TablePtr& table = latest->table();
  const int64_t cutoff_ms = NowMillis() - retention_ms;
  const int64_t unnamed_cutoff_ms = NowMillis() - std::max(retention_ms, kMillisPerHour);
  engine::VersionsInUse in_use = session.warehouse().FindVersionsInUse(table);
  if (in_use.read) {
    // A model reads the rows that it has seen from the files into which they were compacted.
    in_use.read = lake::LastVersionWithSameRows(*latest, *in_use.read);
  }
  const int64_t oldest_in_use = in_use.Oldest(latest->version());

  FileReferences references(session.warehouse(), *latest);
  for (const schema::DataFile& file : latest->ReadTombstones()) {
    references.Add(file, file.timestamp_ms > cutoff_ms);
  }
  for (const auto& [version, time_ms] : latest->CommitTimes(0)) {
    references.Add(table->ReadCommit(version),
                   version > oldest_in_use || (retention_ms > 0 && time_ms > cutoff_ms));
  }

  std::vector<std::string> garbage = StaleProgressFiles(*latest, unnamed_cutoff_ms, oldest_in_use);
  WalkDataFiles(session.warehouse(), *latest,
                [&](std::string_view path, const storage::FileInfo& info) {
                  const std::optional<bool> is_needed = references.IsNeeded(path);
                  if (is_needed ? !*is_needed : info.modified_ms() < unnamed_cutoff_ms) {
                    garbage.push_back(storage::JoinPath(table->root(), path));
                  }
                });
  return WithDerivedFiles(session, latest, std::move(garbage), is_dry_run);
}

}  // namespace silt::table
