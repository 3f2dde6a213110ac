#include "sources/files/parquet_columns.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "sources/files/parquet_file.h"
#include "sources/records/shape.h"

namespace silt::sources::files {
namespace {

using Leaves = std::span<const ParquetFile::Leaf>;

size_t CountLeaves(const schema::Schema& fields) {
  size_t count = 0;
  for (const schema::Field& field : fields) {
    count += field.type.IsNested() ? CountLeaves(field.type.children) : 1;
  }
  return count;
}

// These two take the leaves of the fields from the front of `leaves`.
void MarkLargeIntegers(schema::Schema& fields, Leaves& leaves) {
  for (schema::Field& field : fields) {
    if (field.type.IsNested()) {
      MarkLargeIntegers(field.type.children, leaves);
      continue;
    }
    if (field.type.id == schema::TypeId::kLong && (leaves.empty() || !leaves[0].fits_double)) {
      field.metadata[records::kLargeIntegersKey] = true;
    }
    leaves = leaves.subspan(leaves.empty() ? 0 : 1);
  }
}

std::string WithWideDecimals(const std::string& value, const schema::DataType& type,
                             Leaves& leaves) {
  if (!type.IsNested()) {
    const auto scale = std::exchange(leaves, leaves.subspan(1))[0].wide_scale;
    return scale ? fmt::format("{}({}, {}::SMALLINT)", engine::kDecimalTextFunction, value, *scale)
                 : value;
  }
  const std::string item = fmt::format("item{}", value.size());
  if (type.id == schema::TypeId::kArray) {
    return fmt::format("list_transform({}, lambda {}: {})", value, item,
                       WithWideDecimals(item, type.children[0].type, leaves));
  }
  const bool is_map = type.id == schema::TypeId::kMap;
  std::vector<std::string> fields;
  for (const schema::Field& field : type.children) {
    const std::string name = engine::QuoteName(field.name);
    fields.push_back(
        name + " := " + WithWideDecimals((is_map ? item : value) + "." + name, field.type, leaves));
  }
  return is_map ? fmt::format(
                      "map_from_entries(list_transform(map_entries({}), lambda {}: "
                      "struct_pack({})))",
                      value, item, Join(fields, ", "))
                : fmt::format("CASE WHEN {} IS NOT NULL THEN struct_pack({}) END", value,
                              Join(fields, ", "));
}

// A landed variant is loaded as text, which every reader of the table can read.
void ReplaceVariants(schema::Schema& fields) {
  for (schema::Field& field : fields) {
    if (field.type.id == schema::TypeId::kVariant) {
      field.type.id = schema::TypeId::kString;
    }
    ReplaceVariants(field.type.children);
  }
}

void Describe(engine::Session& session, ParquetColumns& columns) {
  columns.location = columns.copy ? columns.copy->path() : columns.location;
  columns.own_types.clear();
  columns.schema = session.Describe("FROM " + engine::Session::ReadParquet(columns.location),
                                    &columns.own_types);
  ReplaceVariants(columns.schema);
}

void ConvertWideDecimals(engine::Session& session, ParquetColumns& columns, Leaves leaves) {
  if (CountLeaves(columns.schema) != leaves.size()) {
    throw FileError("it has a decimal of over 38 digits beside a variant, which silt cannot read");
  }
  std::vector<std::string> outputs;
  for (const schema::Field& column : columns.schema) {
    const std::string name = engine::QuoteName(column.name);
    outputs.push_back(WithWideDecimals("f." + name, column.type, leaves) + " AS " + name);
  }
  const auto converted = std::make_shared<ScratchFile>(session);
  session.WriteParquet(fmt::format("SELECT {} FROM {} f", Join(outputs, ", "),
                                   engine::Session::ReadParquet(columns.location)),
                       converted->path());
  columns.copy = converted;
  Describe(session, columns);
}

}  // namespace

ParquetColumns ParquetColumns::Read(engine::Session& session, const Landing& landing,
                                    const InputFile& file) {
  ParquetFile parquet(landing.Open(file));
  parquet.CheckPages();
  ParquetColumns columns{landing.Locate(file.path), file.stand_in};
  if (parquet.needs_copy()) {
    const auto copy = std::make_shared<ScratchFile>(session);
    parquet.WriteCopy(*copy);
    columns.copy = copy;
  }
  Leaves leaves = parquet.leaves();
  try {
    Describe(session, columns);
    if (std::ranges::any_of(leaves, [](const auto& leaf) { return leaf.wide_scale.has_value(); })) {
      ConvertWideDecimals(session, columns, leaves);
    }
  } catch (const engine::SqlError& error) {
    throw FileError("its Parquet data cannot be decoded ({})", error.what());
  }
  leaves = CountLeaves(columns.schema) == leaves.size() ? leaves : Leaves();
  MarkLargeIntegers(columns.schema, leaves);
  return columns;
}

}  // namespace silt::sources::files
