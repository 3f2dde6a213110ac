#include "table/file_layout.h"

#include "base/strings.h"
#include "delta/properties.h"
#include "delta/statistics.h"
#include "engine/quote.h"
#include "table/change.h"

namespace silt::table {
namespace {

using delta::TypeId;

// The protocol has no spelling for an infinite date or time.
std::string Finite(const delta::Field& column) {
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

std::string PartitionText(const delta::Field& column) {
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
  IndexChooser(const delta::Metadata& metadata, delta::ColumnMapping mapping)
      : mapping_(mapping),
        places_left_(delta::Number(metadata, delta::property::kIndexedColumnCount)) {
    for (const auto& name : Split(delta::Text(metadata, delta::property::kIndexedColumns), ',')) {
      if (!Trim(name).empty()) {
        named_.push_back(ReplaceAll(Trim(name), "`", ""));
      }
    }
  }

  void Visit(const delta::Schema& fields, const std::string& parent, bool is_parent_named) {
    for (const delta::Field& field : fields) {
      const std::string name = parent + field.name;
      const bool is_named = is_parent_named || ContainsIgnoreCase(named_, name);
      path_.push_back(delta::PhysicalName(field, mapping_));
      if (field.type.id == TypeId::kStruct) {
        Visit(field.type.children, name + ".", is_named);
      } else if (named_.empty() ? places_left_ != 0 : is_named) {
        --places_left_;
        chosen.push_back(path_);
      }
      path_.pop_back();
    }
  }

  std::vector<delta::ColumnPath> chosen;

 private:
  delta::ColumnMapping mapping_;
  int64_t places_left_;  // Below 0 for no limit.
  std::vector<std::string> named_;
  delta::ColumnPath path_;
};

}  // namespace

FileLayout::FileLayout(const delta::Transaction& transaction, bool is_change_data) {
  const delta::Metadata& metadata = transaction.metadata();
  spec = {.table_root = transaction.log().root(),
          .folder = is_change_data ? "_change_data" : "",
          .mapping = transaction.mapping(),
          .codec = delta::Text(metadata, delta::property::kCodec),
          .target_file_bytes = delta::Number(metadata, delta::property::kTargetFileSize)};
  for (const std::string& name : metadata.partition_columns) {
    partition_columns_.push_back(*delta::FindField(metadata.schema, name));
    spec.partition_columns.push_back(delta::PhysicalName(partition_columns_.back(), spec.mapping));
  }
  for (const delta::Field& column : metadata.schema) {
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
    spec.columns.push_back(column);
  }
  if (is_change_data) {
    spec.columns.push_back({kChangeTypeColumn, {TypeId::kString}});
  } else {
    IndexChooser chooser(metadata, spec.mapping);
    chooser.Visit(spec.columns, "", false);
    spec.indexed_columns = std::move(chooser.chosen);
  }
}

std::string FileLayout::Arrange(const std::string& query,
                                const std::vector<std::string>& sort_by) const {
  std::vector<std::string> outputs;
  std::vector<std::string> order;
  outputs.reserve(spec.columns.size() + partition_columns_.size());
  for (const delta::Field& column : spec.columns) {
    outputs.push_back(engine::Cast(engine::QuoteName(column.name), column.type) + " AS " +
                      engine::QuoteName(column.name));
  }
  for (const delta::Field& column : partition_columns_) {
    outputs.push_back(PartitionText(column));
    order.push_back(std::to_string(outputs.size()));
  }
  order.insert(order.end(), sort_by.begin(), sort_by.end());
  return fmt::format("SELECT {} FROM {}{}", Join(outputs, ", "), engine::Enclose(query),
                     order.empty() ? "" : " ORDER BY " + Join(order, ", "));
}

}  // namespace silt::table
