#include "table/file_layout.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "lake/properties.h"
#include "schema/statistics.h"
#include "table/change.h"
#include "table/constraints.h"
#include "table/copies.h"

namespace silt::table {
namespace {

using schema::TypeId;

// The protocol has no spelling for an infinite date or time.
std::string Finite(const schema::Field& column) {
  std::string name = engine::QuoteName(column.name);
  if (!column.type.IsTimestamp() && column.type.id != TypeId::kDate) {
    return name;
  }
  return fmt::format(
      "CASE WHEN isinf({0}) THEN error({1}) ELSE {0} END", name,
      engine::QuoteText(fmt::format(
          "the partition column {} holds infinity, which other Delta programs could not read. "
          "Turn that into NULL or a date in the query, or partition by another column.",
          column.name)));
}

std::string PartitionText(const schema::Field& column) {
  const std::string name = Finite(column);
  switch (column.type.id) {
    case TypeId::kTimestamp:
      return fmt::format("strftime(make_timestamp(epoch_us({})), '%Y-%m-%dT%H:%M:%S.%fZ')", name);
    case TypeId::kTimestampNtz:
      return fmt::format("strftime({}, '%Y-%m-%d %H:%M:%S.%f')", name);
    case TypeId::kBinary:
      return fmt::format("decode({})", name);
    case TypeId::kFloat:
    case TypeId::kDouble:
      return fmt::format(
          "CASE WHEN isnan({0}) THEN 'NaN' ELSE replace({0}::VARCHAR, 'inf', 'Infinity') END",
          name);
    default:
      return name + "::VARCHAR";
  }
}

// Chooses the columns that get statistics: those that the table names, or else its first ones.
class IndexChooser {
 public:
  IndexChooser(const lake::Metadata& metadata, schema::ColumnMapping mapping)
      : mapping_(mapping),
        places_left_(lake::Number(metadata, lake::property::kIndexedColumnCount)) {
    for (const auto& name : Split(lake::Text(metadata, lake::property::kIndexedColumns), ',')) {
      if (!Trim(name).empty()) {
        named_.push_back(ReplaceAll(Trim(name), "`", ""));
      }
    }
    for (const std::vector<std::string>& path : metadata.clustering_columns) {
      clustering_.push_back(Join(path, "."));
    }
  }

  void Visit(const schema::Schema& fields, const std::string& parent, bool is_parent_named) {
    for (const schema::Field& field : fields) {
      const std::string name = parent + field.name;
      const bool is_named = is_parent_named || ContainsIgnoreCase(named_, name);
      path_.push_back(schema::PhysicalName(field, mapping_));
      if (field.type.id == TypeId::kStruct) {
        Visit(field.type.children, name + ".", is_named);
      } else if (named_.empty() ? places_left_ != 0 : is_named) {
        --places_left_;
        chosen.push_back(path_);
      } else if (ContainsIgnoreCase(clustering_, name)) {
        chosen.push_back(path_);
      }
      path_.pop_back();
    }
  }

  std::vector<schema::ColumnPath> chosen;

 private:
  schema::ColumnMapping mapping_;
  int64_t places_left_;  // Below 0 for no limit.
  std::vector<std::string> named_;
  std::vector<std::string> clustering_;
  schema::ColumnPath path_;
};

}  // namespace

FileLayout::FileLayout(const lake::Transaction& transaction, Rows rows) {
  const bool is_change_data = rows == Rows::kChanges;
  const lake::Metadata& metadata = transaction.metadata();
  spec = {.table_root = transaction.table()->root(),
          .folder = is_change_data ? "_change_data" : "",
          .mapping = transaction.mapping(),
          .codec = lake::Text(metadata, lake::property::kCodec),
          .target_file_bytes = lake::Number(metadata, lake::property::kTargetFileSize)};
  for (const std::string& name : metadata.partition_columns) {
    partition_columns_.push_back(*schema::FindField(metadata.schema, name));
    spec.partition_columns.push_back(schema::PhysicalName(partition_columns_.back(), spec.mapping));
  }
  for (const schema::Field& column : metadata.schema) {
    if (column.type.id == TypeId::kVoid ||
        ContainsIgnoreCase(metadata.partition_columns, column.name)) {
      continue;
    }
    if (column.type.Contains(TypeId::kVoid)) {
      throw Error(
          "the column {} holds the type void, which cannot be written. Give it a type with "
          "ALTER TABLE.",
          column.name);
    }
    if (column.type.IsNested() && column.type.Contains(TypeId::kVariant)) {
      throw Error(
          "the column {} has a variant inside it, and silt writes variants only as whole columns. "
          "CAST all of it to VARIANT.",
          column.name);
    }
    spec.columns.push_back(column);
  }
  if (is_change_data) {
    spec.columns.push_back({kChangeTypeColumn, {TypeId::kString}});
  } else {
    IndexChooser chooser(metadata, spec.mapping);
    chooser.Visit(spec.columns, "", false);
    spec.indexed_columns = std::move(chooser.chosen);
  }
  // Some of Iceberg's readers want the partition columns in the files too.
  spec.is_for_iceberg = !is_change_data && lake::IcebergVersion(metadata);
  if (spec.is_for_iceberg) {
    spec.columns.insert(spec.columns.end(), partition_columns_.begin(), partition_columns_.end());
  }
  for (const schema::Field& column : spec.columns) {
    values_.push_back(
        AsStored(metadata, column, engine::Cast(engine::QuoteName(column.name), column.type)));
  }
  if (rows == Rows::kCopied) {
    std::ranges::move(RowTrackingColumns(metadata), std::back_inserter(spec.columns));
    std::ranges::move(RowTrackingValues(metadata), std::back_inserter(values_));
  }
  if (spec.is_for_iceberg) {
    spec.columns = schema::WithFieldIds(std::move(spec.columns), spec.mapping);
  }
}

std::string FileLayout::Arrange(const std::string& query,
                                const std::vector<std::string>& sort_by) const {
  std::vector<std::string> outputs;
  std::vector<std::string> order;
  outputs.reserve(spec.columns.size() + partition_columns_.size());
  for (size_t i = 0; i < values_.size(); ++i) {
    outputs.push_back(values_[i] + " AS " + engine::QuoteName(spec.columns[i].name));
  }
  for (const schema::Field& column : partition_columns_) {
    outputs.push_back(PartitionText(column));
    order.push_back(std::to_string(outputs.size()));
  }
  order.insert(order.end(), sort_by.begin(), sort_by.end());
  return fmt::format("SELECT {} FROM {}{}", Join(outputs, ", "), engine::Enclose(query),
                     order.empty() ? "" : " ORDER BY " + Join(order, ", "));
}

}  // namespace silt::table
