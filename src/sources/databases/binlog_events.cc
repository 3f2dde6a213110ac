#include "sources/databases/binlog_events.h"

#include <zlib.h>

#include <bit>

#include "base/strings.h"
#include "sources/databases/binlog_compression.h"
#include "sources/databases/binlog_values.h"

namespace silt::sources::databases {
namespace {

enum BinlogEvent : uint8_t {
  kQueryEvent = 2,
  kStopEvent = 3,
  kRotateEvent = 4,
  kIntegerEvent = 5,
  kRandomEvent = 13,
  kVariableEvent = 14,
  kFormatEvent = 15,
  kCommitEvent = 16,
  kTableMapEvent = 19,
  kOldInsertEvent = 23,
  kOldUpdateEvent = 24,
  kOldDeleteEvent = 25,
  kHeartbeatEvent = 27,
  kRowsQueryEvent = 29,
  kInsertEvent = 30,
  kUpdateEvent = 31,
  kDeleteEvent = 32,
  kGtidEvent = 33,
  kAnonymousGtidEvent = 34,
  kPreviousGtidsEvent = 35,
  kContextEvent = 36,
  kViewChangeEvent = 37,
  kXaPrepareEvent = 38,
  kPartialUpdateEvent = 39,
  kCompressedEvent = 40,
  kNewHeartbeatEvent = 41,
  kTaggedGtidEvent = 42,
  // The rest are MariaDB's.
  kAnnotationEvent = 160,
  kCheckpointEvent = 161,
  kMariadbGtidEvent = 162,
  kGtidListEvent = 163,
  kEncryptionEvent = 164,
  kCompressedQueryEvent = 165,
  kCompressedOldInsertEvent = 166,
  kCompressedOldUpdateEvent = 167,
  kCompressedOldDeleteEvent = 168,
};

struct EventHeader {
  explicit EventHeader(std::string_view event) : body(event) {
    constexpr uint64_t kIgnorable = 0x80;
    time = body.LittleEndian(4);
    type = body.Byte();
    body.Take(8);
    end = body.LittleEndian(4);
    is_ignorable = (body.LittleEndian(2) & kIgnorable) != 0;
  }

  ByteReader body;
  uint64_t time = 0;
  uint8_t type = 0;
  uint64_t end = 0;  // It is 0 for an event that the file does not hold in this place.
  bool is_ignorable = false;
};

// The ones at the low end of its first byte say how many more it has.
uint64_t ReadVariableInteger(ByteReader& reader) {
  const uint8_t first = reader.Byte();
  const unsigned more = std::countr_one(first);
  return more == 8 ? reader.LittleEndian(8)
                   : (reader.LittleEndian(more) << (7 - more)) | (uint64_t{first} >> (more + 1));
}

// The server writes the flags first, and then the mode.
uint64_t SqlModeOf(ByteReader variables) {
  while (!variables.empty()) {
    const uint8_t code = variables.Byte();
    if (code != 0) {
      return code == 1 ? variables.LittleEndian(8) : 0;
    }
    variables.Take(4);
  }
  return 0;
}

}  // namespace

std::optional<uint64_t> FileTimeOf(std::string_view event) {
  const EventHeader header(event);
  return header.type == kFormatEvent ? std::optional(header.time) : std::nullopt;
}

void BinlogDecoder::Decode(std::string_view event) {
  BinlogPlace& place = router_.segment().to;
  const EventHeader header(event);
  if (header.type == kFormatEvent) {
    has_checksums_ = event.size() > 24 && event[event.size() - 5] != 0;
    place.offset = std::max(place.offset, header.end);
    // A crash may have ended the last file within a transaction.
    if (std::exchange(is_in_transaction_, false)) {
      router_.SpoilAll("a file of the log ends within a transaction");
    }
    return router_.EndTransaction();
  }
  const std::string_view checked = event.substr(0, event.size() - (has_checksums_ ? 4 : 0));
  // The server sends what its file holds, and leaves the checking to its readers.
  if (has_checksums_ &&
      ByteReader(event.substr(checked.size())).LittleEndian(4) !=
          crc32_z(0, reinterpret_cast<const Bytef*>(checked.data()), checked.size())) {
    throw LogLost(fmt::format(
        "the binary log {} is damaged after offset {}: an event does not match its checksum.",
        place.file, place.offset));
  }
  if (header.type == kRotateEvent) {
    ByteReader body = EventHeader(checked).body;
    const uint64_t offset = body.LittleEndian(8);
    place = {std::string(body.rest()), offset};
  } else if (ReadEvent(checked)) {
    is_in_transaction_ = false;
    router_.EndTransaction();
    place.offset = std::max(place.offset, header.end);
  }
}

bool BinlogDecoder::ReadEvent(std::string_view event) {
  const EventHeader header(event);
  ByteReader body = header.body;
  switch (header.type) {
    case kQueryEvent:
    case kCompressedQueryEvent:
      return ReadStatement(body, header.type == kCompressedQueryEvent);
    case kTableMapEvent:
      router_.TakeTableMap(body);
      return false;
    case kOldInsertEvent:
    case kOldUpdateEvent:
    case kOldDeleteEvent:
    case kInsertEvent:
    case kUpdateEvent:
    case kDeleteEvent:
    case kPartialUpdateEvent:
    case kCompressedOldInsertEvent:
    case kCompressedOldUpdateEvent:
    case kCompressedOldDeleteEvent:
      ReadRows(header.type, body);
      return false;
    case kXaPrepareEvent:
      // The byte says that it commits in one phase.
      if (body.Byte() == 0) {
        router_.TakeXaPrepare();
      }
      return true;
    case kCommitEvent:
    case kPreviousGtidsEvent:
    case kStopEvent:
      return true;
    case kCheckpointEvent:
    case kGtidListEvent:
    case kEncryptionEvent:
      return !is_in_transaction_;
    case kGtidEvent: {
      const std::string source = SpellUuid(body.Take(17).substr(1));
      router_.TakeGtid(source, static_cast<int64_t>(body.LittleEndian(8)));
      return false;
    }
    case kTaggedGtidEvent:
      ReadTaggedGtid(body);
      return false;
    case kMariadbGtidEvent:
      // It stands for BEGIN, unless its flag says that a single statement follows.
      body.Take(12);
      is_in_transaction_ = (body.Byte() & 1U) == 0;
      return false;
    case kIntegerEvent:
    case kRandomEvent:
    case kVariableEvent:
    case kHeartbeatEvent:
    case kNewHeartbeatEvent:
    case kRowsQueryEvent:
    case kAnnotationEvent:
    case kAnonymousGtidEvent:
    case kContextEvent:
    case kViewChangeEvent:
      return false;
    case kCompressedEvent: {
      if (std::exchange(is_in_packed_, true)) {
        throw Error("the binary log has a compressed transaction within another");
      }
      bool has_ended = false;
      ForEachPackedEvent(body, [&](std::string_view packed) { has_ended = ReadEvent(packed); });
      is_in_packed_ = false;
      return has_ended;
    }
    default:
      if (!header.is_ignorable) {
        router_.SpoilAll(
            fmt::format("the log has an event of type {}, which silt cannot read", header.type));
      }
      return false;
  }
}

// After a version, a size and the last field that a reader must know, each field follows its id:
// flags, the bytes of the UUID, the number with its sign in the lowest bit, and the tag.
void BinlogDecoder::ReadTaggedGtid(ByteReader body) {
  const auto skip = [&body](int count) {
    for (; count > 0; --count) {
      ReadVariableInteger(body);
    }
  };
  skip(6);
  std::string uuid(16, '\0');
  for (char& byte : uuid) {
    byte = static_cast<char>(ReadVariableInteger(body));
  }
  skip(1);
  const auto number = static_cast<int64_t>(ReadVariableInteger(body) >> 1U);
  skip(1);
  const std::string tag = Lower(body.Take(ReadVariableInteger(body)));
  router_.TakeGtid(SpellUuid(uuid) + (tag.empty() ? "" : ":" + tag), number);
}

void BinlogDecoder::ReadRows(uint8_t type, ByteReader body) {
  using Change = BinlogRouter::RowsEvent::Change;
  BinlogRouter::RowsEvent event{.table_id = body.LittleEndian(6),
                                .is_whole = type != kPartialUpdateEvent,
                                .is_compressed = type >= kCompressedOldInsertEvent};
  const bool is_old = type <= kOldDeleteEvent || event.is_compressed;
  const uint8_t first_old = event.is_compressed ? kCompressedOldInsertEvent : kOldInsertEvent;
  event.change = type == kPartialUpdateEvent
                     ? Change::kUpdate
                     : static_cast<Change>(type - (is_old ? first_old : uint8_t{kInsertEvent}));
  body.Take(2);
  if (!is_old) {
    body.Take(body.LittleEndian(2) - 2);
  }
  const uint64_t count = event.column_count = body.Packed();
  for (int image = 0; image < (event.change == Change::kUpdate ? 2 : 1); ++image) {
    const std::string_view present = body.Take((count / 8) + (count % 8 != 0 ? 1 : 0));
    for (uint64_t i = 0; i < count; ++i) {
      event.is_whole &= ((static_cast<unsigned char>(present[i / 8]) >> (i % 8)) & 1U) != 0;
    }
  }
  event.rows = body.rest();
  router_.TakeRows(event);
}

bool BinlogDecoder::ReadStatement(ByteReader body, bool is_compressed) {
  body.Take(8);
  const uint8_t database_length = body.Byte();
  body.Take(2);
  const uint64_t sql_mode = SqlModeOf(ByteReader(body.Take(body.LittleEndian(2))));
  const std::string_view database = body.Take(database_length + 1).substr(0, database_length);
  const BinlogStatement statement(is_compressed ? InflateEventPart(body) : std::string(body.rest()),
                                  {database, router_.server().ignores_case, sql_mode});
  // CREATE TABLE ... SELECT is logged as a statement that ends in START TRANSACTION, and then rows.
  is_in_transaction_ |= statement.Is(0, "begin") ||
                        (statement.Is(0, "xa") && statement.Is(1, "start")) ||
                        (statement.Is(0, "create") && statement.EndsIn("start", "transaction"));
  router_.TakeStatement(statement);
  return !is_in_transaction_ || statement.Is(0, "commit") ||
         (statement.Is(0, "rollback") && !statement.Has("to"));
}

}  // namespace silt::sources::databases
