#include "sources/databases/binlog_events.h"

#include <zlib.h>

#include "base/strings.h"
#include "table/change.h"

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
};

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

bool IsParent(const CascadingParent& parent, const std::vector<std::string>& table) {
  return EqualsIgnoreCase(parent.table[0], table[0]) &&
         (parent.table[1].empty() || EqualsIgnoreCase(parent.table[1], table[1]));
}

}  // namespace

void BinlogDecoder::Decode(std::string_view event, Json& position, ChangeBuffer& changes) {
  constexpr uint64_t kIgnorable = 0x80;
  ByteReader header(event);
  const uint64_t time = header.LittleEndian(4);
  const uint8_t type = header.Byte();
  header.Take(8);
  const uint64_t end = header.LittleEndian(4);
  const uint64_t flags = header.LittleEndian(2);
  if (type == kFormatEvent) {
    has_checksums_ = event.size() > 24 && event[event.size() - 5] != 0;
    // After a restore or a RESET, the same names stand for other files.
    if (position.value("file_time", time) != time) {
      changes.Spoil("the server has gone back, or its binary log was reset");
    }
    position["file_time"] = time;
    position["offset"] = std::max(position.at("offset").get<uint64_t>(), end);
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
  } else if (ReadEvent(type, (flags & kIgnorable) != 0, reader, changes)) {
    is_in_transaction_ = has_rows_in_transaction_ = false;
    parent_maps_.clear();
    position["offset"] = end;
  }
}

bool BinlogDecoder::ReadEvent(uint8_t type, bool is_ignorable, ByteReader& reader,
                              ChangeBuffer& changes) {
  switch (type) {
    case kQueryEvent:
      return ReadStatement(reader, changes);
    case kTableMapEvent:
      ReadTableMap(reader);
      return false;
    case kOldInsertEvent:
    case kOldUpdateEvent:
    case kOldDeleteEvent:
    case kInsertEvent:
    case kUpdateEvent:
    case kDeleteEvent:
    case kPartialUpdateEvent:
      ReadRows(type, reader, changes);
      return false;
    case kXaPrepareEvent:
      // The byte says that it commits in one phase.
      if (reader.Byte() == 0) {
        prepared_[xa_id_] = has_rows_in_transaction_;
      }
      return true;
    case kCommitEvent:
    case kPreviousGtidsEvent:
    case kStopEvent:
      return true;
    case kIntegerEvent:
    case kRandomEvent:
    case kVariableEvent:
    case kHeartbeatEvent:
    case kNewHeartbeatEvent:
    case kRowsQueryEvent:
    case kGtidEvent:
    case kAnonymousGtidEvent:
    case kTaggedGtidEvent:
    case kContextEvent:
    case kViewChangeEvent:
      return false;
    case kCompressedEvent:
      changes.Spoil("a session has logged a compressed transaction");
      return false;
    default:
      if (!is_ignorable) {
        changes.Spoil(fmt::format("the log has an event of type {}, which silt cannot read", type));
      }
      return false;
  }
}

void BinlogDecoder::EndBatch(ChangeBuffer& changes) const {
  if (std::ranges::any_of(prepared_, [](const auto& entry) { return entry.second; })) {
    changes.Spoil("an XA transaction, which may yet be rolled back, has changed it");
  }
}

void BinlogDecoder::ReadTableMap(ByteReader& reader) {
  const uint64_t id = reader.LittleEndian(6);
  reader.Take(3);
  const std::string_view database = reader.Text();
  reader.Take(1);
  const std::string_view name = reader.Text();
  if (!parents_.empty()) {
    std::vector<std::string> table = {std::string(database), std::string(name)};
    if (std::ranges::any_of(parents_, [&](const auto& each) { return IsParent(each, table); })) {
      parent_maps_[id] = {std::move(table), std::string(reader.rest())};
    }
  }
  const bool is_ours =
      ignores_case_ ? EqualsIgnoreCase(name, name_[1]) && EqualsIgnoreCase(database, name_[0])
                    : name == name_[1] && database == name_[0];
  if (!is_ours) {
    table_id_ = table_id_ == id ? std::nullopt : table_id_;
    return;
  }
  table_id_ = id;
  if (std::exchange(table_map_, reader.rest()) != reader.rest() || !table_) {
    table_.emplace(reader, convert_);
  }
}

bool BinlogDecoder::Cascades(uint64_t table_id, RowChange change, bool is_whole,
                             ByteReader rows) const {
  const auto& [name, map] = parent_maps_.at(table_id);
  std::vector<std::string> watched;
  for (const CascadingParent& parent : parents_) {
    if (IsParent(parent, name) && change == RowChange::kDelete && parent.on_delete) {
      return true;
    }
    if (IsParent(parent, name) && change == RowChange::kUpdate) {
      watched.insert(watched.end(), parent.on_update_of.begin(), parent.on_update_of.end());
    }
  }
  if (watched.empty()) {
    return false;
  }
  const BinlogTable table(ByteReader(map), [](uint64_t /*collation*/, std::string_view bytes) {
    return std::string(bytes);
  });
  if (!is_whole || !table.has_names()) {
    return true;
  }
  std::array<std::string, 2> lines;
  std::array<std::vector<std::string_view>, 2> fields;
  while (!rows.empty()) {
    for (size_t image = 0; image < 2; ++image) {
      lines.at(image).clear();
      table.ReadRow(rows, lines.at(image));
      SplitFields(lines.at(image), fields.at(image));
    }
    for (const std::string& column_name : watched) {
      const Column* column = FindColumn(table.columns(), column_name);
      if (column == nullptr || fields[0][column - table.columns().data()] !=
                                   fields[1][column - table.columns().data()]) {
        return true;
      }
    }
  }
  return false;
}

void BinlogDecoder::ReadRows(uint8_t type, ByteReader& reader, ChangeBuffer& changes) {
  const uint64_t id = reader.LittleEndian(6);
  if (id != table_id_ && !parent_maps_.contains(id)) {
    return;
  }
  const bool is_old = type <= kOldDeleteEvent;
  const RowChange change =
      type == kPartialUpdateEvent
          ? RowChange::kUpdate
          : static_cast<RowChange>(type - (is_old ? kOldInsertEvent : kInsertEvent));
  reader.Take(2);
  if (!is_old) {
    reader.Take(reader.LittleEndian(2) - 2);
  }
  const uint64_t count = reader.Packed();
  bool is_whole = type != kPartialUpdateEvent;
  for (int image = 0; image < (change == RowChange::kUpdate ? 2 : 1); ++image) {
    const std::string_view present = reader.Take((count / 8) + (count % 8 != 0 ? 1 : 0));
    for (uint64_t i = 0; i < count; ++i) {
      is_whole = is_whole && ((static_cast<unsigned char>(present[i / 8]) >> (i % 8)) & 1U) != 0;
    }
  }
  if (parent_maps_.contains(id) && Cascades(id, change, is_whole, reader)) {
    has_rows_in_transaction_ = true;
    changes.Miss(fmt::format("a change to {} may have cascaded", parent_maps_[id].first[1]));
  }
  if (id != table_id_) {
    return;
  }
  if (!table_->has_names()) {
    return changes.Spoil("a part of the log was written without binlog_row_metadata = FULL");
  }
  if (!is_whole || count != table_->columns().size()) {
    return changes.Spoil(
        "a session logged only parts of its rows, against binlog_row_image = FULL");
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
    if (change == RowChange::kUpdate) {
      add(table::kPreimage, sequence);
      add(table::kPostimage, sequence);
    } else {
      add(change == RowChange::kInsert ? table::kInsert : table::kDelete, sequence);
    }
  }
}

// The rows of an XA transaction are logged when it is prepared, and its end may come much later.
void BinlogDecoder::ReadXa(const BinlogStatement& statement, ChangeBuffer& changes) {
  const std::string id = statement.From(2);
  if (statement.Is(1, "start")) {
    is_in_transaction_ = true;
    xa_id_ = id;
  } else if (statement.Is(1, "commit") && prepared_.erase(id) == 0) {
    changes.Miss("an XA transaction that was prepared earlier has committed");
  } else if (statement.Is(1, "rollback")) {
    if (const auto entry = prepared_.extract(id); entry && entry.mapped()) {
      changes.Spoil("the log has changes to it that were rolled back");
    }
  }
}

bool BinlogDecoder::ReadStatement(ByteReader& reader, ChangeBuffer& changes) {
  reader.Take(8);
  const uint8_t database_length = reader.Byte();
  reader.Take(2);
  const uint64_t sql_mode = SqlModeOf(ByteReader(reader.Take(reader.LittleEndian(2))));
  const std::string_view database = reader.Take(database_length + 1).substr(0, database_length);
  const BinlogStatement statement(reader.rest(), {database, ignores_case_, sql_mode});
  is_in_transaction_ |= statement.Is(0, "begin");
  if (statement.Is(0, "xa")) {
    ReadXa(statement, changes);
  }
  const BinlogStatement::Effect effect = statement.EffectOn(name_);
  const auto may_cascade = [&](const CascadingParent& parent) {
    return statement.EffectOn(parent.table) != BinlogStatement::Effect::kNone;
  };
  if (effect == BinlogStatement::Effect::kTruncates) {
    changes.Truncate();
  } else if (effect == BinlogStatement::Effect::kUnknown ||
             std::ranges::any_of(parents_, may_cascade)) {
    changes.Miss(
        fmt::format("a statement ({}) may have changed rows", Excerpt(Upper(statement.verb()))));
  } else if (statement.Is(0, "rollback") && has_rows_in_transaction_) {
    changes.Spoil("the log has changes to it that were rolled back");
  }
  return !is_in_transaction_ || statement.Is(0, "commit") ||
         (statement.Is(0, "rollback") && !statement.Has("to"));
}

}  // namespace silt::sources::databases
