#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sources/databases/postgres.h"
#include "sources/databases/shared_log.h"

namespace silt::sources::databases {

// A table of Postgres, and what its log shows of it.
struct PublishedTable {
  // With `has_generated`, the publication sends stored generated columns.
  static PublishedTable Read(Postgres& server, const LogMember& member, bool has_generated);

  // How partitions have come or gone with their rows since a source's marks were saved, if they may
  // have.
  std::optional<std::string> MovedPartitions(const Json& marks) const;

  Origin origin;  // Without the columns that the log leaves out.
  uint32_t oid = 0;
  // The columns that the log gives of an old row, unless it gives all.
  std::vector<std::string> identity;
  bool is_partitioned = false;
  std::set<uint32_t> partitions;
  // Those that may have had rows when they joined: the name of a fact, and a file or "0".
  std::vector<std::pair<std::string, std::string>> attached;
  bool has_stored_generated = false;
  // Whether the server refuses to change its rows if generated columns are not published.
  bool needs_generated = false;

  // With either of these it must not be published. Both end in the remedy.
  std::optional<std::string> refusal;
  std::optional<std::string> why_unlogged;
};

}  // namespace silt::sources::databases
