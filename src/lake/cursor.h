#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lake/table.h"

namespace silt::lake {

// How far a reader has read a table. Progress records store it as a part of a JSON object.
struct Cursor {
  std::string table_id;  // Empty in a record that does not name it.
  int64_t version = 0;
  std::string commit_digest;
  std::string definition_digest;

  static Cursor At(const Snapshot& snapshot);
  // Nothing if `stored` is null. Members that are not the cursor's are ignored.
  static std::optional<Cursor> FromJson(const Json& stored);
  Json ToJson() const;

  // Whether the table has had no commit since. It loads no snapshot.
  bool IsAtHead(const Table& table) const;
  // Whether a commit since has changed rows or metadata, or the table is another one. It loads no
  // snapshot.
  bool HasChangesAfter(const Table& table) const;
  // False if the table was dropped and made again, or put back from a backup.
  bool IsInHistoryOf(const Snapshot& latest) const;
};

}  // namespace silt::lake
