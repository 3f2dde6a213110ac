#include "lake/cursor.h"

namespace silt::lake {

Cursor Cursor::At(const Snapshot& snapshot) {
  return {snapshot.metadata().id, snapshot.version(), snapshot.commit_digest()};
}

std::optional<Cursor> Cursor::FromJson(const Json& stored) {
  if (stored.is_null()) {
    return std::nullopt;
  }
  Cursor cursor;
  cursor.table_id = stored.value("table_id", "");
  cursor.version = stored.at("version");
  cursor.commit_digest = stored.at("commit");
  return cursor;
}

Json Cursor::ToJson() const {
  return {{"table_id", table_id}, {"version", version}, {"commit", commit_digest}};
}

bool Cursor::IsAtHead(const Table& table) const {
  return table.LatestVersion() == version && table.CommitDigest(version) == commit_digest;
}

bool Cursor::HasChangesAfter(const Table& table) const {
  const int64_t latest = table.LatestVersion().value_or(-1);
  if (latest < version || table.CommitDigest(version) != commit_digest) {
    return true;
  }
  for (int64_t later = version + 1; later <= latest; ++later) {
    if (const Commit commit = table.ReadCommit(later); commit.ChangesData() || commit.metadata) {
      return true;
    }
  }
  return false;
}

bool Cursor::IsInHistoryOf(const Snapshot& latest) const {
  const std::string found = latest.table()->CommitDigest(version);
  return table_id == latest.metadata().id &&
         (found.empty() ? version <= latest.version() : found == commit_digest);
}

}  // namespace silt::lake
