#include "table/describe.h"

#include <ranges>

#include "base/clock.h"
#include "base/strings.h"
#include "lake/history.h"
#include "schema/types.h"

namespace silt::table {
namespace {

using schema::DataType;
using schema::TypeId;

const DataType kText{TypeId::kString};
const DataType kNumber{TypeId::kLong};
const DataType kTime{TypeId::kTimestamp};

Json TimeOf(int64_t time_ms) {
  return FormatIsoTime(time_ms * 1000) + "Z";
}

}  // namespace

std::string DescribeHistory(const lake::Snapshot& latest) {
  const DataType map = DataType::Map(kText, kText);
  const schema::Schema columns = {
      {"version", kNumber},         {"timestamp", kTime},
      {"userName", kText},          {"operation", kText},
      {"operationParameters", map}, {"readVersion", kNumber},
      {"isolationLevel", kText},    {"isBlindAppend", {TypeId::kBoolean}},
      {"operationMetrics", map},    {"userMetadata", kText},
      {"engineInfo", kText}};
  const auto times_ms = latest.CommitTimes(0);
  Json rows = Json::array();
  for (const auto& [version, time_ms] : std::views::reverse(times_ms)) {
    const Json info = latest.table()->ReadCommit(version).info;
    Json row = info.is_object() ? info : Json::object();
    row["version"] = version;
    row["timestamp"] = TimeOf(time_ms);
    rows.push_back(std::move(row));
  }
  return engine::RowsQuery(columns, rows);
}

std::string DescribeDetail(const lake::Snapshot& latest, const std::string& name) {
  const schema::Schema columns = {{"format", kText},
                                  {"id", kText},
                                  {"name", kText},
                                  {"description", kText},
                                  {"location", kText},
                                  {"createdAt", kTime},
                                  {"lastModified", kTime},
                                  {"partitionColumns", DataType::Array(kText)},
                                  {"clusteringColumns", DataType::Array(kText)},
                                  {"numFiles", kNumber},
                                  {"sizeInBytes", kNumber},
                                  {"properties", DataType::Map(kText, kText)},
                                  {"minReaderVersion", {TypeId::kInteger}},
                                  {"minWriterVersion", {TypeId::kInteger}},
                                  {"tableFeatures", DataType::Array(kText)}};
  const lake::Metadata& metadata = latest.metadata();
  int64_t size_bytes = 0;
  for (const schema::DataFile& file : latest.files()) {
    size_bytes += file.size_bytes;
  }
  Json row = {{"id", metadata.id},
              {"name", name},
              {"location", latest.table()->root()},
              {"partitionColumns", metadata.partition_columns},
              {"numFiles", latest.files().size()},
              {"sizeInBytes", size_bytes},
              {"properties", metadata.configuration}};
  Json& clustering = row["clusteringColumns"] = Json::array();
  for (const std::vector<std::string>& path : metadata.clustering_columns) {
    clustering.push_back(Join(path, "."));
  }
  row.update(latest.FormatDetails());
  SetIfPresent(row, "description", metadata.description);
  if (metadata.created_ms) {
    row["createdAt"] = TimeOf(*metadata.created_ms);
  }
  for (const auto& [version, time_ms] : latest.CommitTimes(latest.version())) {
    row["lastModified"] = TimeOf(time_ms);
  }
  return engine::RowsQuery(columns, Json::array({row}));
}

}  // namespace silt::table
