#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lake/metadata.h"

// The table properties that silt acts on, with their types and defaults. Users set them under
// the names that Delta has given them.
namespace silt::lake {

namespace property {
inline constexpr const char* kAppendOnly = "delta.appendOnly";
inline constexpr const char* kAutoCompact = "delta.autoOptimize.autoCompact";
inline constexpr const char* kChangeDataFeed = "delta.enableChangeDataFeed";
inline constexpr const char* kCheckpointInterval = "delta.checkpointInterval";
inline constexpr const char* kCheckpointsProtectedBefore =
    "delta.requireCheckpointProtectionBeforeVersion";
inline constexpr const char* kCheckpointPolicy = "delta.checkpointPolicy";
inline constexpr const char* kCodec = "delta.parquet.compression.codec";
inline constexpr const char* kColumnMapping = "delta.columnMapping.mode";
inline constexpr const char* kConstraintPrefix = "delta.constraints.";
inline constexpr const char* kDeletionVectors = "delta.enableDeletionVectors";
inline constexpr const char* kFileRetention = "delta.deletedFileRetentionDuration";
inline constexpr const char* kIceberg = "silt.iceberg";
inline constexpr const char* kIndexedColumnCount = "delta.dataSkippingNumIndexedCols";
inline constexpr const char* kIndexedColumns = "delta.dataSkippingStatsColumns";
inline constexpr const char* kInCommitTimestamps = "delta.enableInCommitTimestamps";
inline constexpr const char* kInCommitTimestampsSince =
    "delta.inCommitTimestampEnablementTimestamp";
inline constexpr const char* kInCommitTimestampsFrom = "delta.inCommitTimestampEnablementVersion";
inline constexpr const char* kLogCleanup = "delta.enableExpiredLogCleanup";
inline constexpr const char* kLogRetention = "delta.logRetentionDuration";
inline constexpr const char* kMaxColumnId = "delta.columnMapping.maxColumnId";
inline constexpr const char* kRowIdColumn = "delta.rowTracking.materializedRowIdColumnName";
inline constexpr const char* kRowTracking = "delta.enableRowTracking";
inline constexpr const char* kRowTrackingSuspended = "delta.rowTrackingSuspended";
inline constexpr const char* kRowVersionColumn =
    "delta.rowTracking.materializedRowCommitVersionColumnName";
inline constexpr const char* kStatsAsJson = "delta.checkpoint.writeStatsAsJson";
inline constexpr const char* kStatsAsStruct = "delta.checkpoint.writeStatsAsStruct";
inline constexpr const char* kTargetFileSize = "delta.targetFileSize";
inline constexpr const char* kTypeWidening = "delta.enableTypeWidening";
inline constexpr const char* kVariantShredding = "delta.enableVariantShredding";
}  // namespace property

// Each gives the property's default where it is not set, and throws where it is malformed.
bool Flag(const Metadata& metadata, std::string_view name);
// A count, a size in bytes or a duration in milliseconds.
int64_t Number(const Metadata& metadata, std::string_view name);
std::string Text(const Metadata& metadata, std::string_view name);

// The version of Iceberg's format in which the table is published too, if it is.
std::optional<int> IcebergVersion(const Metadata& metadata);

// Sets a property for a user, refusing a malformed value and a "delta." name that silt would not
// honour.
void SetProperty(Properties& properties, const std::string& name, const std::string& value);

// The CHECK constraints' Spark SQL, by name.
Properties CheckConstraints(const Metadata& metadata);

}  // namespace silt::lake
