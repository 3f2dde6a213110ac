#include "table/state_rows.h"

#include "table/progress.h"

namespace silt::table {

namespace {

int64_t SegmentBytes(const delta::Log& log, const std::string& segment) {
  const std::string path = StateFilePath(log, segment);
  const auto info = log.storage().Stat(path);
  if (!info) {
    throw Error(
        "the state file {} is missing. Restore it from a backup, or rebuild the model with "
        "--full-refresh.",
        path);
  }
  return info->size_bytes;
}

}  // namespace

int64_t StateRows::SizeOf(size_t index) const {
  return SegmentBytes(change_.log(), segments_[index]);
}

std::string StateRows::Read(size_t first) const {
  return Read(change_.log(), std::span(segments_).subspan(first));
}

std::string StateRows::Read(const delta::Log& log, std::span<const std::string> segments) {
  std::vector<std::string> paths;
  for (const std::string& segment : segments) {
    SegmentBytes(log, segment);
    paths.push_back(StateFilePath(log, segment));
  }
  return engine::Engine::ReadParquetFiles(paths);
}

std::string StateRows::Write(const std::string& query) {
  std::string name;
  change_.engine().WriteParquet(query, ReserveStateFile(change_, ".parquet", name));
  return name;
}

void StateRows::Add(const std::string& query, const Reducer& reduce) {
  segments_.push_back(Write(query));
  size_t first = segments_.size() - 1;
  for (int64_t bytes = SizeOf(first); first > 0 && SizeOf(first - 1) <= 2 * bytes;) {
    bytes += SizeOf(--first);
  }
  if (first + 1 < segments_.size()) {
    const std::string merged = Write(reduce(Read(first), first == 0));
    change_.log().storage().Remove(StateFilePath(change_.log(), segments_.back()));
    segments_.resize(first);
    segments_.push_back(merged);
  }
}

void StateRows::Replace(const std::string& query) {
  segments_ = {Write(query)};
}

}  // namespace silt::table
