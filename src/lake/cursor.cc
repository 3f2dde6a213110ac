#include "lake/cursor.h"

#include "lake/history.h"

namespace silt::lake {

Cursor Cursor::At(const Snapshot& snapshot) {
  return {snapshot.metadata().id, snapshot.version(), snapshot.commit_digest(),
          snapshot.definition_digest()};
}

std::optional<Cursor> Cursor::FromJson(const Json& stored) {
  if (stored.is_null()) {
    return std::nullopt;
  }
  Cursor cursor;
  cursor.table_id = stored.value("table_id", "");
  cursor.version = stored.at("version");
  cursor.commit_digest = stored.at("commit");
  cursor.definition_digest = stored.value("definition", "");
  return cursor;
}

Json Cursor::ToJson() const {
  Json json = {{"table_id", table_id}, {"version", version}, {"commit", commit_digest}};
  if (!definition_digest.empty()) {
    json["definition"] = definition_digest;
  }
  return json;
}

bool Cursor::IsAtHead(const Table& table) const {
  return table.LatestVersion() == version && table.CommitDigest(version) == commit_digest &&
         table.DefinitionDigest() == definition_digest;
}

bool Cursor::HasChangesAfter(const Table& table) const {
  const int64_t latest = table.LatestVersion().value_or(-1);
  if (latest < version || table.CommitDigest(version) != commit_digest ||
      table.DefinitionDigest() != definition_digest) {
    return true;
  }
  try {
    return std::ranges::any_of(table.VersionsBetween(version + 1, latest), [&](int64_t later) {
      return ChangesRowsOrColumns(table, version, later);
    });
  } catch (const HistoryGoneError&) {
    return true;
  }
}

bool Cursor::IsInHistoryOf(const Snapshot& latest) const {
  const std::string found = latest.table()->CommitDigest(version);
  return table_id == latest.metadata().id &&
         (found.empty() ? version <= latest.version() : found == commit_digest);
}

}  // namespace silt::lake
