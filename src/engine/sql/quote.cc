#include "engine/sql/quote.h"

#include <fmt/format.h>

#include <array>

#include "base/clock.h"
#include "base/strings.h"

namespace silt::engine {

std::string QuoteName(std::string_view name) {
  return fmt::format("\"{}\"", ReplaceAll(name, "\"", "\"\""));
}

std::string QuoteText(std::string_view text) {
  const std::string quoted = fmt::format("'{}'", ReplaceAll(text, "'", "''"));
  if (text.find('\0') == std::string_view::npos) {
    return quoted;
  }
  return fmt::format("({})", ReplaceAll(quoted, std::string_view("\0", 1), "' || chr(0) || '"));
}

std::string QuoteColumn(std::string_view alias, std::string_view name) {
  return QuoteName(alias) + "." + QuoteName(name);
}

std::string QuoteNames(const std::vector<std::string>& names) {
  std::vector<std::string> quoted;
  quoted.reserve(names.size());
  for (const std::string& name : names) {
    quoted.push_back(QuoteName(name));
  }
  return Join(quoted, ", ");
}

std::string Enclose(std::string_view sql) {
  return fmt::format("({}\n)", sql);
}

std::string QuoteTable(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) {
    text += (text.empty() ? "" : ".") + QuoteName(part);
  }
  return text;
}

std::string QuoteTime(int64_t micros) {
  return fmt::format("TIMESTAMP '{}'", ReplaceAll(FormatIsoTime(micros), "T", " "));
}

std::string SqlType(const schema::DataType& type) {
  // In the order of TypeId.
  constexpr std::array<const char*, 15> kPrimitives = {
      "\"NULL\"", "BOOLEAN", "TINYINT", "SMALLINT", "INTEGER",     "BIGINT",    "FLOAT",  "DOUBLE",
      "DECIMAL",  "VARCHAR", "BLOB",    "DATE",     "TIMESTAMPTZ", "TIMESTAMP", "VARIANT"};
  switch (type.id) {
    case schema::TypeId::kDecimal:
      return fmt::format("DECIMAL({},{})", type.precision, type.scale);
    case schema::TypeId::kArray:
      return SqlType(type.children[0].type) + "[]";
    case schema::TypeId::kMap:
      return fmt::format("MAP({}, {})", SqlType(type.children[0].type),
                         SqlType(type.children[1].type));
    case schema::TypeId::kStruct: {
      std::vector<std::string> fields;
      fields.reserve(type.children.size());
      for (const schema::Field& field : type.children) {
        fields.push_back(QuoteName(field.name) + " " + SqlType(field.type));
      }
      return fmt::format("STRUCT({})", Join(fields, ", "));
    }
    default:
      return kPrimitives.at(static_cast<size_t>(type.id));
  }
}

std::string Cast(std::string_view expression, const schema::DataType& type) {
  if (type.id == schema::TypeId::kVoid) {
    return "NULL";
  }
  return fmt::format("CAST({} AS {})", expression, SqlType(type));
}

}  // namespace silt::engine
