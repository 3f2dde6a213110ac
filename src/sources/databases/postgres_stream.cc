#include "sources/databases/postgres_stream.h"

#include <thread>

#include "base/clock.h"
#include "base/strings.h"
#include "sources/databases/bytes.h"
#include "sources/databases/postgres_slot.h"

namespace silt::sources::databases {
namespace {

// Says that all up to `flushed` is safe with us, unless that is 0.
std::string StatusUpdate(uint64_t received, uint64_t flushed, bool wants_reply) {
  constexpr int64_t kEpochMicros = 946'684'800 * kMicrosPerSecond;
  std::string message = "r";
  for (const uint64_t value :
       {received, flushed, flushed, static_cast<uint64_t>(NowMicros() - kEpochMicros)}) {
    for (unsigned shift = 64; shift > 0;) {
      message.push_back(static_cast<char>(value >> (shift -= 8)));
    }
  }
  return message + (wants_reply ? '\1' : '\0');
}

}  // namespace

ReplicationStream::ReplicationStream(const project::Address& address, const std::string& slot,
                                     uint64_t from, const std::vector<std::string>& publications)
    : server_(address, true), sent_until_(from) {
  server_.Query(fmt::format(
      "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}')", slot,
      FormatLsn(from), Join(publications, ",")));
}

std::optional<std::string_view> ReplicationStream::Receive() {
  constexpr int kPatienceMillis = 20;
  message_.clear();
  int length = server_.Receive(message_, 0);
  // The server sends each message by itself, and would spend most of its time waking the reader.
  if (length == 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
    length = server_.Receive(message_, kPatienceMillis);
  }
  if (length < 0) {
    throw TransientError("{} ended the replication stream", server_.name());
  }
  if (length == 0) {
    server_.Send(StatusUpdate(sent_until_, 0, true));
    return std::nullopt;
  }
  ByteReader reader(message_);
  if (reader.Byte() == 'w') {
    reader.Take(24);
    return reader.rest();
  }
  sent_until_ = std::max(sent_until_, reader.BigEndian(8));
  return std::nullopt;
}

void ReplicationStream::Confirm(uint64_t position) {
  server_.Send(StatusUpdate(position, position, false));
}

std::optional<uint64_t> CommitPositionOf(std::string_view message) {
  ByteReader reader(message);
  return reader.Byte() == 'B' ? std::optional(reader.BigEndian(8)) : std::nullopt;
}

}  // namespace silt::sources::databases
