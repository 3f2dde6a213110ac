#include "engine/sql/definitions.h"

#include <map>

#include "base/strings.h"
#include "lake/properties.h"

namespace silt::engine {
namespace {

using schema::DataType;
using schema::TypeId;

const std::map<std::string, DataType>& NamedTypes() {
  static const auto kTypes = [] {
    const std::vector<std::pair<DataType, std::string_view>> spellings = {
        {{TypeId::kBoolean}, "BOOLEAN BOOL"},
        {{TypeId::kByte}, "TINYINT BYTE INT1"},
        {{TypeId::kShort}, "SMALLINT SHORT INT2 UTINYINT"},
        {{TypeId::kInteger}, "INTEGER INT INT4 USMALLINT"},
        {{TypeId::kLong}, "BIGINT LONG INT8 UINTEGER"},
        {{TypeId::kFloat}, "FLOAT REAL FLOAT4"},
        {{TypeId::kDouble}, "DOUBLE FLOAT8"},
        {DataType::Decimal(18, 3), "DECIMAL NUMERIC DEC"},
        {DataType::Decimal(20, 0), "UBIGINT"},
        {DataType::Decimal(38, 0), "HUGEINT"},
        {{TypeId::kString}, "VARCHAR STRING TEXT CHAR UUID JSON TIME INTERVAL"},
        {{TypeId::kBinary}, "BLOB BINARY BYTEA VARBINARY"},
        {{TypeId::kDate}, "DATE"},
        {{TypeId::kVariant}, "VARIANT"},
        {{TypeId::kTimestamp}, "TIMESTAMPTZ TIMESTAMP_LTZ"},
        {{TypeId::kTimestampNtz}, "TIMESTAMP TIMESTAMP_NTZ DATETIME"}};
    std::map<std::string, DataType> types;
    for (const auto& [type, names] : spellings) {
      for (const std::string& name : Split(names, ' ')) {
        types[name] = type;
      }
    }
    return types;
  }();
  return kTypes;
}

int ReadSize(TokenReader& reader) {
  const auto size = ParseInteger(reader.Peek().text);
  if (!size || *size > INT32_MAX) {
    reader.FailExpecting("a number");
  }
  reader.Next();
  return static_cast<int>(*size);
}

DataType ReadPrimitive(TokenReader& reader) {
  if (reader.Accept("TIMESTAMP WITH TIME ZONE")) {
    return {TypeId::kTimestamp};
  }
  if (reader.Accept("TIMESTAMP WITHOUT TIME ZONE")) {
    return {TypeId::kTimestampNtz};
  }
  if (reader.Accept("CHARACTER VARYING") || reader.Accept("CHARACTER")) {
    if (reader.Sees("(")) {
      reader.Parenthesized();
    }
    return {TypeId::kString};
  }
  if (reader.Accept("DOUBLE PRECISION")) {
    return {TypeId::kDouble};
  }
  if (!reader.Peek().IsName()) {
    reader.FailExpecting("a type");
  }
  const auto found = NamedTypes().find(Upper(reader.Peek().text));
  if (found == NamedTypes().end()) {
    std::vector<std::string> names;
    for (const auto& [name, type] : NamedTypes()) {
      names.push_back(name);
    }
    reader.Fail(fmt::format("there is no type {}. {}", reader.Peek().text,
                            Suggest(reader.Peek().text, names)));
  }
  reader.Next();
  DataType type = found->second;
  if ((type.id == TypeId::kDecimal || type.id == TypeId::kString) && reader.Accept("(")) {
    const int size = ReadSize(reader);
    if (type.id == TypeId::kDecimal) {
      type = DataType::Decimal(size, reader.Accept(",") ? ReadSize(reader) : 0);
      if (size < 1 || size > 38 || type.scale > size) {
        reader.Fail("a DECIMAL has 1 to 38 digits, and no more than that after the point");
      }
    }
    reader.Expect(")");
  }
  return type;
}

DataType ReadTypeAt(TokenReader& reader, int depth) {
  constexpr int kMostDepth = 64;
  if (depth > kMostDepth) {
    reader.Fail("this type is nested too deeply");
  }
  DataType type;
  if (reader.Peek().IsAny({"ARRAY", "MAP", "STRUCT"})) {
    const Token& kind = reader.Next();
    const bool has_angles = reader.Accept("<");
    if (!has_angles) {
      reader.Expect("(");
    }
    if (kind.Is("STRUCT")) {
      type.id = TypeId::kStruct;
      do {
        schema::Field& field = type.children.emplace_back(reader.Name());
        reader.Accept(":");
        field.type = ReadTypeAt(reader, depth + 1);
        field.nullable = !reader.Accept("NOT NULL");
      } while (reader.Accept(","));
    } else if (kind.Is("MAP")) {
      DataType key = ReadTypeAt(reader, depth + 1);
      reader.Expect(",");
      type = DataType::Map(std::move(key), ReadTypeAt(reader, depth + 1));
    } else {
      type = DataType::Array(ReadTypeAt(reader, depth + 1));
    }
    reader.Expect(has_angles ? ">" : ")");
  } else {
    type = ReadPrimitive(reader);
  }
  while (depth++ <= kMostDepth && reader.Accept("[ ]")) {
    type = DataType::Array(std::move(type));
  }
  return type;
}

}  // namespace

DataType ReadType(TokenReader& reader) {
  return ReadTypeAt(reader, 0);
}

lake::Properties ReadProperties(TokenReader& reader) {
  lake::Properties properties;
  reader.Expect("(");
  do {
    const std::string name = ReadPropertyName(reader);
    reader.Accept("=");
    const std::string_view value = reader.Until({","});
    const std::vector<Token> tokens = Tokenize(value);
    lake::SetProperty(properties, name,
                      tokens.size() == 2 ? tokens[0].Value() : std::string(value));
  } while (reader.Accept(",") && !reader.Sees(")"));
  reader.Expect(")");
  return properties;
}

std::string ReadPropertyName(TokenReader& reader) {
  return reader.Peek().kind == TokenKind::kString ? reader.Next().Value()
                                                  : Join(reader.DottedName(), ".");
}

}  // namespace silt::engine
