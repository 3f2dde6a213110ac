#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sources/databases/messages.h"
#include "sources/databases/postgres_stream.h"
#include "sources/databases/shared_log.h"

// One pass over Postgres's log gives each model its share: the messages that it would have got from
// a stream of its own, without the values of excluded columns.
namespace silt::sources::databases {

struct LogShare {
  const LogMember* member = nullptr;
  std::string publication;
  uint32_t table_oid = 0;
  // It has the transactions whose commit lies in this range.
  uint64_t from = 0;
  uint64_t to = 0;
  std::vector<std::shared_ptr<Spool>> spools;
  // It is false once the table's changes have come under the name of another, as those of a
  // partition do if the stream has its parent too.
  bool is_whole = true;
};

// Reads the stream up to `end`, and adds a spool to each of the shares. All of them must reach to
// where the stream starts.
void ExtendShares(engine::Session& session, ReplicationStream& stream, uint64_t end,
                  const std::vector<LogShare*>& shares);

}  // namespace silt::sources::databases
