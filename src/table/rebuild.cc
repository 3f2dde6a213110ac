#include "table/rebuild.h"

#include "base/hash.h"
#include "base/ids.h"
#include "storage/path.h"
#include "table/changes.h"
#include "table/progress.h"

namespace silt::table {
namespace {

// Version 0 of a staged log has these `txn` actions. The first holds a digest of the model's
// definition. The second is there if the rebuild takes the place of an unfinished one.
constexpr const char* kDefinitionAppId = "silt-definition";
constexpr const char* kOwedAppId = "silt-owed";

int64_t AsVersion(std::string_view definition) {
  return static_cast<int64_t>(HashBytes(definition).low >> 1U);
}

std::string RebuildsFolder(const lake::Table& table) {
  return storage::JoinPath(table.root(), "_silt/rebuild");
}

// Null if the log is damaged, as it is when a crash has cut its removal short.
lake::SnapshotPtr ReadStaged(const std::function<lake::SnapshotPtr()>& read) {
  try {
    return read();
  } catch (const storage::StorageError&) {
    throw;
  } catch (const Error&) {
    return nullptr;
  }
}

// A rebuild's version 0 is a copy of the table's definition and of the id of its progress record.
lake::SnapshotPtr StartOf(const lake::Table& staged) {
  return ReadStaged([&] { return staged.At(0); });
}

bool IsFirstLoad(const lake::Snapshot& staged) {
  return !staged.TransactionVersion(kDefinitionAppId);
}

bool IsDefinedAlike(const lake::Snapshot& a, const lake::Snapshot& b) {
  const auto definition = [](const lake::Snapshot& snapshot) {
    const lake::Metadata& metadata = snapshot.metadata();
    return Json::array({metadata.id, OrNull(metadata.description),
                        schema::SchemaToJson(metadata.schema), metadata.partition_columns,
                        metadata.configuration, snapshot.FormatDetails()});
  };
  return definition(a) == definition(b);
}

// Another program's VACUUM does not know that the files are needed.
bool HasAllFiles(const lake::SnapshotPtr& staged) {
  try {
    RequireFiles(engine::ScanSpec::Of(staged));
    return true;
  } catch (const lake::HistoryGoneError&) {
    return false;
  }
}

}  // namespace

bool IsStaged(const lake::Table& table) {
  return storage::ParentOf(table.log_folder()) == RebuildsFolder(table);
}

std::vector<lake::TablePtr> ListRebuilds(const lake::TablePtr& table) {
  const std::string folder = RebuildsFolder(*table);
  std::vector<lake::TablePtr> rebuilds;
  for (const std::string& name : table->storage().List(folder, "")) {
    rebuilds.push_back(table->WithLogIn(storage::JoinPath(folder, name)));
  }
  return rebuilds;
}

UnfinishedRebuild FindRebuild(engine::Session& session, const lake::TablePtr& table,
                              const std::vector<lake::TablePtr>& rebuilds,
                              std::string_view definition) {
  for (const lake::TablePtr& staged : rebuilds) {
    const lake::SnapshotPtr live = session.warehouse().Pinned(table);
    const lake::SnapshotPtr start = StartOf(*staged);
    const lake::SnapshotPtr latest = ReadStaged([&] { return session.warehouse().Pinned(staged); });
    if (!live || !start || !latest || IsFirstLoad(*start) ||
        ProgressId(*start) != ProgressId(*live)) {
      continue;
    }
    const bool has_batch = ProgressId(*latest) != ProgressId(*live);
    if (has_batch || start->TransactionVersion(kOwedAppId)) {
      return {staged, has_batch &&
                          start->TransactionVersion(kDefinitionAppId) == AsVersion(definition) &&
                          IsDefinedAlike(*start, *live) && HasAllFiles(latest)};
    }
  }
  return {};
}

lake::TablePtr BeginRebuild(engine::Session& session, const lake::TablePtr& table,
                            std::string_view definition, bool is_owed) {
  const lake::SnapshotPtr live = session.warehouse().Pinned(table);
  if (!live) {
    throw lake::ConflictError("{} was dropped before its rebuild began", table->root());
  }
  // A table whose rows silt cannot replace is refused now, and not after all of the work.
  if (const auto probe = table->Begin(live); !live->files().empty()) {
    probe->Remove(live->files().front(), true);
  }
  const lake::TablePtr staged =
      table->WithLogIn(storage::JoinPath(RebuildsFolder(*table), NewId()));
  const auto transaction = staged->Begin(nullptr);
  transaction->CopyDefinition(*live);
  transaction->SetAppVersion(kProgressAppId, ProgressId(*live));
  transaction->SetAppVersion(kDefinitionAppId, AsVersion(definition));
  if (is_owed) {
    transaction->SetAppVersion(kOwedAppId, 1);
  }
  try {
    session.warehouse().Pin(transaction->Commit({.name = "CREATE TABLE"}, nullptr));
  } catch (const storage::NotFoundError&) {
    throw lake::ConflictError("another run has discarded the rebuild of {} as it began",
                              table->root());
  }
  return staged;
}

lake::TablePtr BeginFirstLoad(const lake::TablePtr& table) {
  NoteStagedFirstLoad(table);
  return table->WithLogIn(storage::JoinPath(RebuildsFolder(*table), NewId()));
}

lake::SnapshotPtr StagedFirstLoad(engine::Session& session, const lake::TablePtr& staged) {
  const lake::SnapshotPtr latest = ReadStaged([&] { return session.warehouse().Pinned(staged); });
  return latest && IsFirstLoad(*latest) && StartOf(*staged) && HasAllFiles(latest) ? latest
                                                                                   : nullptr;
}

int64_t FirstBatchOf(const lake::Table& staged) {
  return BatchOf(staged.TransactionVersion(kProgressAppId, 0).value_or(0)) + 1;
}

int64_t SwitchTo(Change& change, const lake::Snapshot& staged) {
  if (IsFirstLoad(staged) && !change.base()) {
    change.session().warehouse().RecordRead(*change.table(), lake::AnyFile);
    change.transaction().CopyDefinition(staged);
    change.Adopt(staged.files(), kInsert);
    return 0;
  }
  const lake::SnapshotPtr start = IsFirstLoad(staged) ? nullptr : StartOf(*staged.table());
  if (!start || !change.base() || !IsDefinedAlike(*start, *change.base())) {
    throw lake::ConflictError("{} was altered while it was being rebuilt", change.table()->root());
  }
  ExpectProgress(change, ProgressId(*start));
  const int64_t replaced = change.ReplaceAll(change.metadata());
  change.transaction().CopyDefinition(staged);
  change.Adopt(staged.files(), kInsert);
  return replaced;
}

void DiscardRebuild(engine::Session& session, const lake::Table& staged) {
  session.warehouse().Forget(staged);
  staged.storage().RemoveFolder(staged.log_folder());
}

std::vector<schema::DataFile> FilesOfRebuilds(const lake::TablePtr& table) {
  std::vector<lake::TablePtr> holders = ListRebuilds(table);
  holders.push_back(table);
  std::vector<schema::DataFile> files;
  for (const lake::TablePtr& holder : holders) {
    if (const lake::SnapshotPtr latest = ReadStaged([&] { return holder->Latest(); })) {
      files.insert(files.end(), latest->files().begin(), latest->files().end());
    }
  }
  return files;
}

}  // namespace silt::table
