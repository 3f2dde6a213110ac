#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/databases/postgres.h"

namespace silt::sources::databases {

// The messages of pgoutput from a replication slot.
class ReplicationStream {
 public:
  // It gives the transactions whose commit lies at `from` or after.
  ReplicationStream(const project::Address& address, const std::string& slot, uint64_t from,
                    const std::vector<std::string>& publications);

  // The next message, which is valid until the next call. Nothing if none has come for a moment.
  std::optional<std::string_view> Receive();
  // All transactions that committed before this have been received, at least in part.
  uint64_t sent_until() const { return sent_until_; }
  // Lets the server forget what lies before the position.
  void Confirm(uint64_t position);
  // Waits until the server has taken that in, and has let go of the slot.
  void Close() { server_.EndCopy(); }

 private:
  Postgres server_;
  std::string message_;
  uint64_t sent_until_;
};

// Where the transaction commits, if the message begins one.
std::optional<uint64_t> CommitPositionOf(std::string_view message);

}  // namespace silt::sources::databases
