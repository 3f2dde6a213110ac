#include "engine/scan/scan_spec.h"

#include "base/strings.h"

namespace silt::engine {

schema::Field MetadataColumn() {
  using schema::TypeId;
  return {"_metadata",
          schema::DataType::Struct({{"file_path", {TypeId::kString}},
                                    {"file_name", {TypeId::kString}},
                                    {"file_size", {TypeId::kLong}},
                                    {"file_modification_time", {TypeId::kTimestamp}}})};
}

ScanSpec ScanSpec::LayoutOf(const lake::Snapshot& snapshot) {
  return {.table = snapshot.table(),
          .schema = snapshot.schema(),
          .partition_columns = snapshot.metadata().partition_columns,
          .mapping = snapshot.mapping()};
}

ScanSpec ScanSpec::Of(const lake::SnapshotPtr& snapshot) {
  ScanSpec spec = LayoutOf(*snapshot);
  spec.may_predate_types = false;
  spec.files.reserve(snapshot->files().size());
  for (const schema::DataFile& file : snapshot->files()) {
    spec.files.push_back({.action = {snapshot, &file}});
  }
  return spec;
}

ScanFile& ScanSpec::Add(schema::DataFile action) {
  return files.emplace_back(std::make_shared<schema::DataFile>(std::move(action)));
}

void ScanSpec::AddConstantColumn(schema::Field column) {
  partition_columns.push_back(column.name);
  schema.push_back(std::move(column));
}

bool ScanSpec::IsPartitionColumn(const schema::Field& column) const {
  return ContainsIgnoreCase(partition_columns, column.name);
}

}  // namespace silt::engine
