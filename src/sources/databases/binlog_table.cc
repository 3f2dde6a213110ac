#include "sources/databases/binlog_table.h"

#include <bit>

#include "base/strings.h"
#include "sources/databases/binlog_values.h"

namespace silt::sources::databases {
namespace {

using Code = MysqlType::Code;

enum OptionalSubject : uint8_t {
  kSignedness = 1,
  kDefaultCollation,
  kCollations,
  kColumnNames,
  kSetLabels,
  kEnumLabels,
  kDefaultLabelCollation = 10,
  kLabelCollations,
};

bool IsOneOf(const MysqlType& type, std::initializer_list<Code> codes) {
  return std::ranges::count(codes, type.code) > 0;
}

bool HasCharacters(const MysqlType& type) {
  return IsOneOf(type,
                 {Code::kVarchar, Code::kVarString, Code::kString, Code::kBlob, Code::kVector});
}

int IntegerBytes(const MysqlType& type) {
  constexpr std::array kBytes = {0, 1, 2, 4, 0, 0, 0, 0, 8, 3};
  return type.code < kBytes.size() ? kBytes.at(type.code) : 0;
}

// How the log shows a type that the catalog names.
std::optional<Code> CodeInLog(const std::string& type) {
  static const std::map<Code, std::vector<std::string>> kNames = {
      {Code::kTiny, {"tinyint"}},
      {Code::kShort, {"smallint"}},
      {Code::kInt24, {"mediumint"}},
      {Code::kLong, {"int"}},
      {Code::kLongLong, {"bigint"}},
      {Code::kFloat, {"float"}},
      {Code::kDouble, {"double"}},
      {Code::kDecimal, {"decimal"}},
      {Code::kBit, {"bit"}},
      {Code::kYear, {"year"}},
      {Code::kDate, {"date"}},
      {Code::kTime2, {"time"}},
      {Code::kDateTime2, {"datetime"}},
      {Code::kTimestamp2, {"timestamp"}},
      {Code::kVarchar, {"varchar", "varbinary"}},
      {Code::kString, {"char", "binary", "uuid", "inet4", "inet6"}},
      {Code::kEnum, {"enum"}},
      {Code::kSet, {"set"}},
      {Code::kJson, {"json"}},
      {Code::kVector, {"vector"}},
      {Code::kBlob,
       {"tinytext", "text", "mediumtext", "longtext", "tinyblob", "blob", "mediumblob",
        "longblob"}},
      {Code::kGeometry,
       {"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring",
        "multipolygon", "geomcollection", "geometrycollection"}}};
  for (const auto& [code, names] : kNames) {
    if (ContainsIgnoreCase(names, type)) {
      return code;
    }
  }
  return std::nullopt;
}

}  // namespace

void BinlogTable::ReadDetails(MysqlType& type, ByteReader& details) {
  if (IsOneOf(type, {Code::kFloat, Code::kDouble, Code::kBlob, Code::kGeometry, Code::kJson,
                     Code::kVector, Code::kTime2, Code::kDateTime2, Code::kTimestamp2})) {
    type.scale = std::min<int>(details.Byte(), 6);
  } else if (type.code == Code::kVarchar) {
    type.size = static_cast<int>(details.LittleEndian(2));
    type.scale = type.size > 255 ? 2 : 1;
  } else if (type.code == Code::kDecimal) {
    type.size = details.Byte();
    type.scale = details.Byte();
  } else if (type.code == Code::kBit) {
    const int spare_bits = details.Byte();
    type.size = std::min(details.Byte() + (spare_bits > 0 ? 1 : 0), 8);
  } else if (type.code == Code::kString) {
    // The real type, two bits of which are the inverted high bits of the size.
    const unsigned real = details.Byte();
    type.size = static_cast<int>(details.Byte() | (((real & 0x30U) ^ 0x30U) << 4U));
    type.code = real | 0x30U;
    type.scale = type.size > 255 ? 2 : 1;
  } else if (IntegerBytes(type) == 0 && !IsOneOf(type, {Code::kDate, Code::kYear})) {
    throw UnreadableColumn("it has a column whose type, {}, silt cannot read in the log",
                           type.code);
  }
}

// One for each column, or a default and then pairs of an index and an exception.
void BinlogTable::ReadCollations(ByteReader reader, bool has_default, bool is_for_labels) {
  std::vector<MysqlType*> types;
  for (Field& field : fields_) {
    if (is_for_labels ? IsOneOf(field.type, {Code::kEnum, Code::kSet})
                      : HasCharacters(field.type)) {
      types.push_back(&field.type);
    }
  }
  const uint64_t usual = has_default ? reader.Packed() : 0;
  for (MysqlType* type : types) {
    type->collation = has_default ? usual : reader.Packed();
  }
  while (has_default && !reader.empty()) {
    const uint64_t index = reader.Packed();
    const uint64_t collation = reader.Packed();
    if (index < types.size()) {
      types[index]->collation = collation;
    }
  }
}

void BinlogTable::ReadOptional(uint8_t subject, ByteReader reader) {
  if (subject == kDefaultCollation || subject == kCollations || subject == kDefaultLabelCollation ||
      subject == kLabelCollations) {
    return ReadCollations(reader, subject == kDefaultCollation || subject == kDefaultLabelCollation,
                          subject >= kDefaultLabelCollation);
  }
  unsigned bit = 0;
  uint8_t signs = 0;
  for (Field& field : fields_) {
    MysqlType& type = field.type;
    if (subject == kSignedness &&
        (IntegerBytes(type) > 0 ||
         IsOneOf(type, {Code::kYear, Code::kFloat, Code::kDouble, Code::kDecimal}))) {
      signs = bit % 8 == 0 ? reader.Byte() : signs;
      type.is_unsigned = (signs & (0x80U >> (bit++ % 8))) != 0;
    } else if (subject == kColumnNames) {
      columns_.push_back({std::string(reader.Take(reader.Packed()))});
    } else if ((subject == kSetLabels && type.code == Code::kSet) ||
               (subject == kEnumLabels && type.code == Code::kEnum)) {
      for (uint64_t count = reader.Packed(); count > 0; --count) {
        field.labels.emplace_back(reader.Take(reader.Packed()));
      }
    }
  }
}

BinlogTable::BinlogTable(ByteReader reader, Converter convert, bool is_mariadb)
    : convert_(std::move(convert)) {
  for (const unsigned char code : reader.Take(reader.Packed())) {
    fields_.push_back({{code}});
  }
  if (fields_.empty()) {
    throw Error(
        "the binary log is damaged: it gives the table no columns. Load the table again with "
        "--full-refresh.");
  }
  ByteReader details(reader.Take(reader.Packed()));
  for (Field& field : fields_) {
    ReadDetails(field.type, details);
  }
  reader.Take((fields_.size() + 7) / 8);
  while (!is_mariadb && !reader.empty()) {
    const uint8_t subject = reader.Byte();
    ReadOptional(subject, ByteReader(reader.Take(reader.Packed())));
  }
  has_names_ = columns_.size() == fields_.size();
  columns_.resize(fields_.size());
  for (size_t i = 0; i < fields_.size(); ++i) {
    columns_[i].type = fields_[i].type.Stored();
  }
}

void BinlogTable::Describe(const std::vector<DescribedColumn>& described) {
  constexpr uint64_t kUtf8Collation = 45;
  const auto agrees = [this](const DescribedColumn& column) {
    return column.place < fields_.size() &&
           CodeInLog(column.type) == fields_[column.place].type.code &&
           (column.labels || !IsOneOf(fields_[column.place].type, {Code::kEnum, Code::kSet}));
  };
  has_names_ = !described.empty() && std::ranges::all_of(described, agrees);
  columns_.clear();
  for (size_t i = 0; has_names_ && i < fields_.size(); ++i) {
    Field& field = fields_[i];
    const auto column = std::ranges::find(described, i, &DescribedColumn::place);
    field.is_left_out = column == described.end();
    if (field.is_left_out) {
      field.type.collation = MysqlType::kBinaryCollation;
      continue;
    }
    if (column->type == "uuid" || column->type.starts_with("inet")) {
      field.spell = column->type == "uuid" ? SpellUuid : SpellAddress;
    }
    field.labels = column->labels.value_or(std::vector<std::string>());
    field.type.is_unsigned = column->is_unsigned;
    field.type.collation =
        column->labels || field.spell != nullptr ? kUtf8Collation : column->collation;
    columns_.push_back({column->name, field.type.Stored()});
  }
}

std::string BinlogTable::ReadScalar(const Field& field, ByteReader& reader) const {
  const MysqlType& type = field.type;
  if (const int size = IntegerBytes(type)) {
    const unsigned spare_bits = 64 - (8 * size);
    const uint64_t bits = reader.LittleEndian(size);
    return type.is_unsigned
               ? std::to_string(bits)
               : std::to_string(static_cast<int64_t>(bits << spare_bits) >> spare_bits);
  }
  switch (type.code) {
    case Code::kFloat:
      return fmt::format(
          "{}", double{std::bit_cast<float>(static_cast<uint32_t>(reader.LittleEndian(4)))});
    case Code::kDouble:
      return fmt::format("{}", std::bit_cast<double>(reader.LittleEndian(8)));
    case Code::kDecimal:
      return ReadBinlogDecimal(reader, type.size, type.scale);
    case Code::kBit:
      return std::to_string(reader.BigEndian(type.size));
    case Code::kYear: {
      const int year = reader.Byte();
      return std::to_string(year == 0 ? 0 : 1900 + year);
    }
    case Code::kDate: {
      const uint64_t bits = reader.LittleEndian(3);
      return fmt::format("{:04}-{:02}-{:02}", bits >> 9U, (bits >> 5U) & 15U, bits & 31U);
    }
    case Code::kDateTime2:
      return ReadBinlogDateTime(reader, type.scale);
    case Code::kTimestamp2:
      return ReadBinlogTimestamp(reader, type.scale);
    case Code::kTime2:
      return ReadBinlogTime(reader, type.scale);
    case Code::kJson:
      return BinlogJsonText(reader.Take(reader.LittleEndian(type.scale)));
    default:
      break;
  }
  const uint64_t number = reader.LittleEndian(std::min(type.size, 8));
  std::vector<std::string> chosen;
  for (size_t i = 0; i < field.labels.size(); ++i) {
    if (type.code == Code::kEnum ? number == i + 1 : i < 64 && ((number >> i) & 1U) != 0) {
      chosen.push_back(field.labels[i]);
    }
  }
  return convert_(type.collation, Join(chosen, ","));
}

void BinlogTable::ReadValue(const Field& field, ByteReader& reader, std::string& line) const {
  const MysqlType& type = field.type;
  if (!HasCharacters(type) && type.code != Code::kGeometry) {
    return AddField(line, ReadScalar(field, reader));
  }
  const std::string_view bytes = reader.Take(reader.LittleEndian(type.scale));
  if (field.spell == nullptr && type.collation != MysqlType::kBinaryCollation &&
      !IsOneOf(type, {Code::kGeometry, Code::kVector})) {
    return AddField(line, convert_(type.collation, bytes));
  }
  // The log leaves out the zeros that fill a BINARY(n).
  std::string padded(bytes);
  padded.resize(std::max<size_t>(bytes.size(), type.code == Code::kString ? type.size : 0));
  field.spell != nullptr ? AddField(line, field.spell(padded)) : AddBinary(line, padded);
}

void BinlogTable::ReadRow(ByteReader& reader, std::string& line) const {
  const std::string_view nulls = reader.Take((fields_.size() + 7) / 8);
  for (size_t i = 0; i < fields_.size(); ++i) {
    const size_t start = line.size();
    if (((static_cast<unsigned char>(nulls[i / 8]) >> (i % 8)) & 1U) != 0) {
      AddNull(line);
    } else {
      ReadValue(fields_[i], reader, line);
    }
    if (fields_[i].is_left_out) {
      line.resize(start);
    }
  }
}

}  // namespace silt::sources::databases
