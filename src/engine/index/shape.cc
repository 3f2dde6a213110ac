#include "engine/index/shape.h"

#include "base/strings.h"
#include "engine/index/locate.h"
#include "engine/sql/comparable.h"
#include "engine/sql/quote.h"

namespace silt::engine {
namespace {

// DuckDB may spell the bytes that are hashed otherwise in its next version.
std::string ColumnsId(const ScanSpec& spec, const std::vector<std::string>& names,
                      std::string_view purpose) {
  constexpr int kIndexFormat = 1;
  constexpr size_t kDigits = 24;
  Json parts = {kIndexFormat, Database::Version(), purpose, static_cast<int>(spec.mapping)};
  for (const std::string& name : names) {
    const schema::Field* column = schema::FindField(spec.schema, name);
    if (column == nullptr) {
      return "";
    }
    parts.push_back({schema::PhysicalName(*column, spec.mapping), OrNull(schema::ColumnId(*column)),
                     schema::SchemaToJson({{"", column->type}})});
  }
  return HashBytes(ToText(parts)).Hex().substr(0, kDigits);
}

}  // namespace

std::string RowDigestSql(const std::vector<std::string>& values) {
  return fmt::format("{}({}, 0, false)", kHashFunction, ComparableBytesSql(values));
}

schema::Field IndexValue::FieldIn(const ScanSpec& spec) const {
  if (is_digest) {
    return {kDigestColumn, {schema::TypeId::kLong}};
  }
  const schema::Field& column = *schema::FindField(spec.schema, columns.at(0));
  return {column.name, column.type};
}

std::string IndexValue::Sql() const {
  std::vector<std::string> quoted;
  std::ranges::transform(columns, std::back_inserter(quoted), QuoteName);
  return is_digest ? RowDigestSql(quoted) : quoted.at(0);
}

std::string IndexValue::IdIn(const ScanSpec& spec) const {
  return ColumnsId(spec, columns, is_digest ? "digest" : "copy");
}

std::string IndexShape::KeyIdIn(const ScanSpec& spec) const {
  // A table keeps several lists of state files, each of which has an index of its own.
  const bool is_state = !spec.files.empty() && !spec.files[0].stand_in.empty();
  return ColumnsId(spec, keys, is_state ? spec.files[0].action->path : "");
}

std::string IndexShape::RankAndCheckSql(const schema::Schema& columns, int64_t seed) {
  std::vector<std::string> quoted;
  std::ranges::transform(schema::FieldNames(columns), std::back_inserter(quoted), QuoteName);
  if (columns.size() == 1 && columns[0].type.IsInteger()) {
    return fmt::format("coalesce({0}::BIGINT, 0), ({0} IS NULL)::BIGINT", quoted[0]);
  }
  return fmt::format("{0}({1}, {2}, false), {0}({1}, {2}, true) & 4294967295", kHashFunction,
                     ComparableBytesSql(quoted), seed);
}

bool CanBeCopied(const schema::DataType& type) {
  return !type.IsNested() && type.id != schema::TypeId::kVoid;
}

bool CanBeKey(const schema::DataType& type) {
  return CanBeCopied(type) && !type.IsFloating();
}

std::string FileIdOf(const schema::DataFile& file) {
  std::string facts = fmt::format("{}\n{}\n{}", file.path, file.size_bytes, file.timestamp_ms);
  for (const auto& [column, value] : file.partition_values) {
    facts += ToText(Json::array({column, OrNull(value)}));
  }
  return HashBytes(facts).Hex();
}

}  // namespace silt::engine
