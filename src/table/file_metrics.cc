#include "table/file_metrics.h"

#include <map>

namespace silt::table {

void AddFileMetrics(const lake::Commit& changes, lake::Operation& operation) {
  std::map<std::string_view, int64_t> removed;
  for (const schema::DataFile& file : changes.removes) {
    removed[file.path] = file.size_bytes;
  }
  std::map<std::string, int64_t> counts;
  for (const schema::DataFile& file : changes.adds) {
    if (removed.erase(file.path) == 0) {
      ++counts["numAddedFiles"];
      counts["numAddedBytes"] += file.size_bytes;
    }
  }
  for (const auto& [path, size_bytes] : removed) {
    ++counts["numRemovedFiles"];
    counts["numRemovedBytes"] += size_bytes;
  }
  auto& metrics = operation.metrics;
  if (operation.name == "MERGE") {
    metrics["numTargetFilesAdded"] = counts["numAddedFiles"];
    metrics["numTargetBytesAdded"] = counts["numAddedBytes"];
    metrics["numTargetFilesRemoved"] = counts["numRemovedFiles"];
    metrics["numTargetBytesRemoved"] = counts["numRemovedBytes"];
    for (const auto& [ours, theirs] :
         {std::pair("numCopiedRows", "numTargetRowsCopied"),
          {"numDeletionVectorsAdded", "numTargetDeletionVectorsAdded"}}) {
      metrics[theirs] = metrics[ours];
      metrics.erase(ours);
    }
  } else if (metrics.contains("numOutputRows")) {
    metrics["numFiles"] = counts["numAddedFiles"];
    metrics["numOutputBytes"] = counts["numAddedBytes"];
    metrics["numRemovedFiles"] = counts["numRemovedFiles"];
  } else if (!changes.adds.empty() || !changes.removes.empty()) {
    for (const char* name :
         {"numAddedFiles", "numAddedBytes", "numRemovedFiles", "numRemovedBytes"}) {
      metrics[name] = counts[name];
    }
  }
  if (!changes.change_files.empty()) {
    metrics["numAddedChangeFiles"] = static_cast<int64_t>(changes.change_files.size());
  }
}

}  // namespace silt::table
