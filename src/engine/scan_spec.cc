#include "engine/scan_spec.h"

#include "base/strings.h"

namespace silt::engine {

delta::Field MetadataColumn() {
  using delta::TypeId;
  return {"_metadata", delta::DataType::Struct({{"file_path", {TypeId::kString}},
                                                {"file_name", {TypeId::kString}},
                                                {"file_size", {TypeId::kLong}},
                                                {"file_modification_time", {TypeId::kTimestamp}}})};
}

ScanSpec ScanSpec::LayoutOf(const delta::Snapshot& snapshot) {
  return {.log = snapshot.log(),
          .schema = snapshot.schema(),
          .partition_columns = snapshot.metadata().partition_columns,
          .mapping = snapshot.mapping()};
}

ScanSpec ScanSpec::Of(const delta::SnapshotPtr& snapshot) {
  ScanSpec spec = LayoutOf(*snapshot);
  spec.may_predate_types = false;
  spec.files.reserve(snapshot->files().size());
  for (const delta::FileAction& file : snapshot->files()) {
    spec.files.push_back({.action = {snapshot, &file}});
  }
  return spec;
}

ScanFile& ScanSpec::Add(delta::FileAction action) {
  return files.emplace_back(std::make_shared<delta::FileAction>(std::move(action)));
}

void ScanSpec::AddConstantColumn(delta::Field column) {
  partition_columns.push_back(column.name);
  schema.push_back(std::move(column));
}

bool ScanSpec::IsPartitionColumn(const delta::Field& column) const {
  return ContainsIgnoreCase(partition_columns, column.name);
}

}  // namespace silt::engine
