#include "sources/databases/pgoutput.h"

#include "base/strings.h"
#include "table/change.h"

namespace silt::sources::databases {

void PgoutputDecoder::ReadRelation(ByteReader& reader, ChangeBuffer& changes) {
  Flush(changes);
  reader.Text();
  reader.Text();
  reader.Byte();
  columns_.resize(reader.BigEndian(2));
  key_.clear();
  for (size_t i = 0; i < columns_.size(); ++i) {
    if ((reader.Byte() & 1U) != 0) {
      key_.push_back(i);
    }
    const std::string name(reader.Text());
    const auto oid = static_cast<uint32_t>(reader.BigEndian(4));
    columns_[i] = {name, type_of_(oid, static_cast<int32_t>(reader.BigEndian(4)))};
    // The message does not say that an array has several dimensions.
    const Column* now = FindColumn(origin_.columns, name);
    if (now != nullptr && now->type.id == delta::TypeId::kString) {
      columns_[i].type = now->type;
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
                           int64_t sequence, ChangeBuffer& changes) {
  if (std::exchange(told_, &changes) != &changes) {
    changes.SetColumns(columns_);
  }
  line_.clear();
  for (const Value& value : values) {
    value.form == 't' ? AddField(line_, value.text) : AddNull(line_);
  }
  changes.Add(line_, change_type, sequence);
}

void PgoutputDecoder::ReadUpdate(ByteReader& reader, ChangeBuffer& changes) {
  constexpr size_t kRowsPerLookup = 1000;
  const int64_t sequence = changes.NextChange();
  const uint8_t first = reader.Byte();
  if (first != 'N') {
    ReadTuple(reader, old_);
    Emit(old_, table::kPreimage, sequence, changes);
    reader.Byte();
  }
  ReadTuple(reader, new_);
  Incomplete row{.sequence = sequence};
  for (size_t i = 0; i < new_.size(); ++i) {
    if (new_[i].form == 'u' && first != 'N' && old_[i].form == 't') {
      new_[i] = old_[i];
    } else if (new_[i].form == 'u') {
      row.missing.push_back(i);
    }
  }
  if (row.missing.empty()) {
    return Emit(new_, table::kPostimage, sequence, changes);
  }
  for (const Value& value : new_) {
    row.values.push_back(value.form == 't' ? std::optional<std::string>(value.text) : std::nullopt);
  }
  incomplete_.push_back(std::move(row));
  if (incomplete_.size() == kRowsPerLookup) {
    Flush(changes);
  }
}

// The missing values are read from the table as it is now. If one has changed since, or its row is
// gone, the log has a later change that says so.
void PgoutputDecoder::Flush(ChangeBuffer& changes) {
  std::vector<std::string> queries;
  for (size_t row = 0; row < incomplete_.size(); ++row) {
    const Incomplete& update = incomplete_[row];
    std::string values;
    for (const size_t i : update.missing) {
      const bool is_there = FindColumn(origin_.columns, columns_[i].name) != nullptr;
      values += is_there ? ", " + lookups_.QuoteName(columns_[i].name) : ", NULL";
    }
    std::string same_key = "true";
    for (const size_t i : key_) {
      same_key += fmt::format(" AND {} = {}", lookups_.QuoteName(columns_[i].name),
                              lookups_.QuoteValue(columns_[i], update.values[i].value_or("")));
    }
    queries.push_back(
        fmt::format("SELECT {}{} FROM {} WHERE {}", row, values, origin_.sql, same_key));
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
      if (reader.BigEndian(4) == oid_) {
        changes.Truncate();
      }
    }
  }
  if (std::string_view("RIUD").find(static_cast<char>(type)) == std::string_view::npos ||
      reader.BigEndian(4) != oid_) {
    return std::nullopt;
  }
  if (type == 'R') {
    ReadRelation(reader, changes);
  } else if (type == 'U') {
    ReadUpdate(reader, changes);
  } else {
    reader.Byte();
    ReadTuple(reader, new_);
    Emit(new_, type == 'I' ? table::kInsert : table::kDelete, changes.NextChange(), changes);
  }
  return std::nullopt;
}

}  // namespace silt::sources::databases
