#include "sources/databases/binlog_events.h"

#include <zlib.h>

#include "base/strings.h"
#include "sources/databases/binlog_statement.h"
#include "table/change.h"

namespace silt::sources::databases {
namespace {

enum BinlogEvent : uint8_t {
  kQueryEvent = 2,
  kRotateEvent = 4,
  kFormatEvent = 15,
  kCommitEvent = 16,
  kTableMapEvent = 19,
  kIncidentEvent = 26,
  kInsertEvent = 30,
  kUpdateEvent = 31,
  kDeleteEvent = 32,
  kXaPrepareEvent = 38,
  kPartialUpdateEvent = 39,
  kCompressedEvent = 40,
};

}  // namespace

void BinlogDecoder::Decode(std::string_view event, Json& position, ChangeBuffer& changes) {
  ByteReader header(event);
  const uint64_t time = header.LittleEndian(4);
  const uint8_t type = header.Byte();
  header.Take(8);
  const uint64_t end = header.LittleEndian(4);
  header.Take(2);
  if (type == kFormatEvent) {
    has_checksums_ = event.size() > 24 && event[event.size() - 5] != 0;
    // After RESET, the same names stand for other files.
    if (position.value("file_time", time) != time) {
      throw LogLost("the binary log was reset.");
    }
    position["file_time"] = time;
    return;
  }
  ByteReader reader(header.Take(header.rest().size() - (has_checksums_ ? 4 : 0)));
  // The server sends what its file holds, and leaves the checking to its readers.
  if (has_checksums_ &&
      header.LittleEndian(4) !=
          crc32_z(0, reinterpret_cast<const Bytef*>(event.data()), event.size() - 4)) {
    throw LogLost(fmt::format(
        "the binary log {} is damaged after offset {}: an event does not match its checksum.",
        position.at("file").get<std::string>(), position.at("offset").get<uint64_t>()));
  }
  if (type == kRotateEvent) {
    position["offset"] = reader.LittleEndian(8);
    if (std::exchange(position["file"], reader.rest()) != reader.rest()) {
      position.erase("file_time");
    }
  } else if (type == kTableMapEvent) {
    ReadTableMap(reader);
  } else if ((type >= kInsertEvent && type <= kDeleteEvent) || type == kPartialUpdateEvent) {
    ReadRows(type, reader, changes);
  } else if (type == kCompressedEvent || type == kIncidentEvent) {
    throw LogLost(
        "the binary log has a compressed transaction or a gap. Set "
        "binlog_transaction_compression = OFF.");
  } else if (type == kXaPrepareEvent && has_rows_in_transaction_) {
    changes.gap = "an XA transaction, which may yet be rolled back, has changed it";
  }
  if (type == kCommitEvent || type == kXaPrepareEvent ||
      (type == kQueryEvent && ReadStatement(reader, changes))) {
    is_in_transaction_ = has_rows_in_transaction_ = false;
    position["offset"] = end;
  }
}

void BinlogDecoder::ReadTableMap(ByteReader& reader) {
  const uint64_t id = reader.LittleEndian(6);
  reader.Take(3);
  const std::string_view database = reader.Text();
  reader.Take(1);
  if (reader.Text() != name_[1] || database != name_[0]) {
    table_id_ = table_id_ == id ? std::nullopt : table_id_;
    return;
  }
  table_id_ = id;
  if (std::exchange(table_map_, reader.rest()) != reader.rest()) {
    table_.emplace(reader, convert_);
  }
}

void BinlogDecoder::ReadRows(uint8_t type, ByteReader& reader, ChangeBuffer& changes) {
  if (reader.LittleEndian(6) != table_id_) {
    return;
  }
  reader.Take(2);
  reader.Take(reader.LittleEndian(2) - 2);
  const uint64_t count = reader.Packed();
  bool is_whole = type != kPartialUpdateEvent && count == table_->columns().size();
  for (int image = 0; is_whole && image < (type == kUpdateEvent ? 2 : 1); ++image) {
    const std::string_view present = reader.Take((count + 7) / 8);
    for (uint64_t i = 0; i < count; ++i) {
      is_whole = is_whole && ((static_cast<unsigned char>(present[i / 8]) >> (i % 8)) & 1U) != 0;
    }
  }
  if (!is_whole) {
    changes.gap = "a session logged only parts of its rows, against binlog_row_image = FULL";
    return;
  }
  has_rows_in_transaction_ = true;
  changes.SetColumns(table_->columns());
  const auto add = [&](const char* change_type, int64_t sequence) {
    line_.clear();
    table_->ReadRow(reader, line_);
    changes.Add(line_, change_type, sequence);
  };
  while (!reader.empty()) {
    const int64_t sequence = changes.NextChange();
    if (type == kUpdateEvent) {
      add(table::kPreimage, sequence);
      add(table::kPostimage, sequence);
    } else {
      add(type == kInsertEvent ? table::kInsert : table::kDelete, sequence);
    }
  }
}

bool BinlogDecoder::ReadStatement(ByteReader& reader, ChangeBuffer& changes) {
  reader.Take(8);
  const uint8_t database_length = reader.Byte();
  reader.Take(2);
  reader.Take(reader.LittleEndian(2));
  const std::string_view database = reader.Take(database_length + 1).substr(0, database_length);
  const BinlogStatement statement(reader.rest(), database, name_, ignores_case_);
  if (statement.Is(0, "begin") || (statement.Is(0, "xa") && statement.Has("start"))) {
    is_in_transaction_ = true;
  }
  if (statement.Truncates()) {
    changes.Truncate();
  } else if (statement.ChangesRows()) {
    changes.gap = fmt::format("a statement ({}) may have changed rows", Upper(statement.verb()));
  } else if (statement.Is(0, "rollback") && has_rows_in_transaction_) {
    changes.gap = "the log has changes to it that were rolled back";
  }
  return !is_in_transaction_ || statement.Is(0, "commit") ||
         (statement.Is(0, "rollback") && !statement.Has("to"));
}

}  // namespace silt::sources::databases
