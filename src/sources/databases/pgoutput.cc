#include "sources/databases/pgoutput.h"

#include "base/strings.h"
#include "table/change.h"

namespace silt::sources::databases {

// The server describes a partition too, before it sends that one's rows in the name of the table.
void PgoutputDecoder::ReadRelation(uint32_t oid, ByteReader& reader, ChangeBuffer& changes) {
  if (oid != table_.oid && !table_.is_partitioned) {
    return;
  }
  reader.Text();
  const std::string_view name = reader.Text();
  const bool logs_whole_rows = reader.Byte() == 'f';
  Columns columns(reader.BigEndian(2));
  std::vector<std::string> identity;
  for (Column& column : columns) {
    const bool is_in_identity = (reader.Byte() & 1U) != 0;
    column.name = reader.Text();
    const auto type = static_cast<uint32_t>(reader.BigEndian(4));
    column.type = type_of_(type, static_cast<int32_t>(reader.BigEndian(4)));
    // The message does not say that an array has several dimensions.
    const Column* now = FindColumn(table_.origin.columns, column.name);
    if (now != nullptr && now->type.id == schema::TypeId::kString) {
      column.type = now->type;
    }
    if (is_in_identity) {
      identity.push_back(column.name);
    }
  }
  if (oid != table_.oid && !table_.partitions.contains(oid)) {
    changes.Miss(fmt::format("the partition {} was removed", name));
  }
  if (!logs_whole_rows &&
      (table_.identity.empty() || !std::ranges::is_permutation(identity, table_.identity))) {
    changes.Spoil(fmt::format("{} had another replica identity for a time", name));
  }
  if (oid != table_.oid) {
    return;
  }
  LookUpIncomplete(changes);
  columns_ = std::move(columns);
  key_.clear();
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (std::ranges::count(table_.identity, columns_[i].name) > 0) {
      key_.push_back(i);
    }
  }
}

void PgoutputDecoder::ReadTuple(ByteReader& reader, std::vector<Value>& values) const {
  values.resize(reader.BigEndian(2));
  if (values.size() != columns_.size()) {
    throw Error("a row in the replication log does not have the columns of its table");
  }
  for (Value& value : values) {
    value.form = static_cast<char>(reader.Byte());
    value.text = value.form == 't' ? reader.Take(reader.BigEndian(4)) : std::string_view();
  }
}

void PgoutputDecoder::Emit(const std::vector<Value>& values, const char* change_type,
                           int64_t sequence, ChangeBuffer& changes,
                           const ChangeBuffer::LeftOut* left_out) {
  if (std::exchange(told_, &changes) != &changes) {
    changes.SetColumns(columns_);
  }
  line_.clear();
  for (const Value& value : values) {
    value.form == 't' ? AddField(line_, value.text) : AddNull(line_);
  }
  changes.Add(line_, change_type, sequence, left_out);
}

std::string PgoutputDecoder::KeyOf(const std::vector<Value>& values) const {
  std::string key;
  for (const size_t i : key_) {
    AddField(key, values[i].text);
  }
  return key;
}

// Returns the change that first moved the row which is being updated, or 0.
int64_t PgoutputDecoder::FollowMove(bool has_old, int64_t sequence) {
  if (!has_old && moved_.empty()) {
    return 0;
  }
  const std::string key = KeyOf(new_);
  const std::string old_key = has_old ? KeyOf(old_) : key;
  const auto entry = moved_.extract(old_key);
  if (!entry && key == old_key) {
    return 0;
  }
  return moved_[key] = entry ? entry.mapped() : sequence;
}

void PgoutputDecoder::ReadUpdate(ByteReader& reader, ChangeBuffer& changes) {
  constexpr size_t kRowsPerLookup = 1000;
  const int64_t sequence = changes.NextChange();
  const bool has_old = reader.Byte() != 'N';
  if (has_old) {
    ReadTuple(reader, old_);
    reader.Byte();
  }
  ReadTuple(reader, new_);
  Incomplete row{.sequence = sequence};
  for (size_t i = 0; i < new_.size(); ++i) {
    if (new_[i].form == 'u' && has_old && old_[i].form == 't') {
      new_[i] = old_[i];
    } else if (new_[i].form == 'u' && !changes.unread.contains(columns_[i].name)) {
      row.missing.push_back(i);
    }
  }
  ChangeBuffer::LeftOut left_out;
  left_out.moved_at = changes.notes_left_out ? FollowMove(has_old, sequence) : 0;
  if (has_old) {
    Emit(old_, table::kPreimage, sequence, changes, &left_out);
  }
  if (row.missing.empty() || changes.notes_left_out) {
    for (const size_t i : row.missing) {
      left_out.columns += '\0' + columns_[i].name + '\0';
      changes.left_out_columns.insert(columns_[i].name);
    }
    return Emit(new_, table::kPostimage, sequence, changes, &left_out);
  }
  for (const Value& value : new_) {
    row.values.push_back(value.form == 't' ? std::optional<std::string>(value.text) : std::nullopt);
  }
  incomplete_.push_back(std::move(row));
  if (incomplete_.size() == kRowsPerLookup) {
    LookUpIncomplete(changes);
  }
}

void PgoutputDecoder::EndBatch(ChangeBuffer& changes) {
  LookUpIncomplete(changes);
  moved_.clear();
}

// The missing values are read from the table as it is now. If one has changed since, or its row is
// gone, the log has a later change that says so.
void PgoutputDecoder::LookUpIncomplete(ChangeBuffer& changes) {
  if (changes.is_spoiled()) {
    incomplete_.clear();
  }
  std::vector<std::string> queries;
  for (size_t row = 0; row < incomplete_.size(); ++row) {
    const Incomplete& update = incomplete_[row];
    std::string values;
    for (const size_t i : update.missing) {
      const bool is_there = FindColumn(table_.origin.columns, columns_[i].name) != nullptr;
      values += is_there ? ", " + lookups_.QuoteName(columns_[i].name) : ", NULL";
    }
    std::string same_key = "true";
    for (const size_t i : key_) {
      same_key += fmt::format(" AND {} = {}", lookups_.QuoteName(columns_[i].name),
                              lookups_.QuoteValue(columns_[i], update.values[i].value_or("")));
    }
    queries.push_back(
        fmt::format("SELECT {}{} FROM {} WHERE {}", row, values, table_.origin.sql, same_key));
  }
  // Queries for the same columns go as one.
  std::map<std::vector<size_t>, std::vector<std::string>> alike;
  for (size_t row = 0; row < queries.size(); ++row) {
    alike[incomplete_[row].missing].push_back(std::move(queries[row]));
  }
  for (const auto& [missing, some] : alike) {
    for (engine::Row& found : lookups_.Query(Join(some, " UNION ALL "))) {
      for (size_t i = 0; i < missing.size(); ++i) {
        incomplete_[std::stoul(*found[0])].values[missing[i]] = std::move(found[i + 1]);
      }
    }
  }
  for (const Incomplete& update : incomplete_) {
    std::vector<Value> values;
    for (const auto& value : update.values) {
      values.push_back(value ? Value{'t', *value} : Value());
    }
    Emit(values, table::kPostimage, update.sequence, changes);
  }
  incomplete_.clear();
  told_ = nullptr;
}

std::optional<uint64_t> PgoutputDecoder::Decode(std::string_view message, ChangeBuffer& changes) {
  ByteReader reader(message);
  const uint8_t type = reader.Byte();
  if (type == 'B' || type == 'C') {
    is_in_transaction_ = type == 'B';
    reader.Take(9);
    return is_in_transaction_ ? std::nullopt : std::optional(reader.BigEndian(8));
  }
  if (type == 'T') {
    const uint64_t count = reader.BigEndian(4);
    reader.Byte();
    for (uint64_t i = 0; i < count; ++i) {
      if (reader.BigEndian(4) == table_.oid) {
        changes.Truncate();
      }
    }
  }
  if (type == 'R') {
    ReadRelation(reader.BigEndian(4), reader, changes);
  } else if (type != 'I' && type != 'U' && type != 'D') {
    // The others tell of a truncation, an origin and a type.
    if (type != 'T' && type != 'O' && type != 'Y') {
      changes.Spoil("the log has a message that silt does not know");
    }
  } else if (reader.BigEndian(4) != table_.oid) {
    return std::nullopt;
  } else if (type == 'U') {
    ReadUpdate(reader, changes);
  } else {
    reader.Byte();
    ReadTuple(reader, new_);
    if (!moved_.empty()) {
      moved_.erase(KeyOf(new_));
    }
    Emit(new_, type == 'I' ? table::kInsert : table::kDelete, changes.NextChange(), changes);
  }
  return std::nullopt;
}

}  // namespace silt::sources::databases
