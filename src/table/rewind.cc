#include "table/rewind.h"

#include "base/ids.h"
#include "base/strings.h"
#include "table/progress.h"
#include "table/quarantine.h"
#include "table/restore.h"

namespace silt::table {

int64_t Rewind(engine::Session& session, const lake::TablePtr& table, int64_t version) {
  Change change(session, table);
  if (version > change.base()->version()) {
    throw Error("there is no version {}: the newest is {}. DESCRIBE HISTORY lists them.", version,
                change.base()->version());
  }
  const lake::SnapshotPtr target = table->At(version);
  std::optional<Progress> progress;
  try {
    progress = ReadProgress(table, version);
  } catch (const storage::StorageError&) {
    throw;
  } catch (const Error& error) {
    throw Error("the progress of version {} cannot be read. Choose a later version. Cause: {}",
                version, error.what());
  }
  if (!progress) {
    throw Error(
        "version {} was written before the model first ran. Choose a later version, or start "
        "over with --full-refresh.",
        version);
  }
  for (const std::string& name : progress->AllFiles()) {
    if (!table->storage().Stat(StateFilePath(table, name))) {
      throw Error("the state of version {} was vacuumed away. Choose a later version.", version);
    }
  }
  RestoreCounts counts;
  try {
    counts = Restore(change, target);
  } catch (const lake::HistoryGoneError& error) {
    throw Error("the rows of version {} are gone: {} Choose a later version.", version,
                error.what());
  }
  const int64_t batch = progress->batch();
  SettleQuarantine(session, table, NextBatch(change) - 1);
  progress->build_id = NewId();
  WriteProgress(change, *progress, NextBatch(change));
  const lake::SnapshotPtr rewound =
      CommitRestore(change, *target,
                    {"RESTORE",
                     {{"version", std::to_string(version)}, {"withProgress", "true"}},
                     {{"numRestoredFiles", counts.restored_files}}});
  // Afterwards, so that a failure leaves too many rows there, and not too few.
  RewindQuarantine(session, table, batch);
  return rewound->version();
}

std::optional<int64_t> RewoundTo(const lake::Commit& commit) {
  if (!HasProgress(commit) || !commit.info.is_object()) {
    return std::nullopt;
  }
  const Json parameters = commit.info.value("operationParameters", Json::object());
  return parameters.contains("withProgress") ? ParseInteger(parameters.value("version", ""))
                                             : std::nullopt;
}

}  // namespace silt::table
