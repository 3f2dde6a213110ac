#include "table/state_rows.h"

#include "table/progress.h"

namespace silt::table {

int64_t StateRows::SizeOf(size_t index) const {
  const std::string path = StateFilePath(change_.log(), segments_[index]);
  const auto info = change_.log().storage().Stat(path);
  if (!info) {
    throw Error(
        "the state file {} is missing. Restore it from a backup, or rebuild the model with "
        "--full-refresh.",
        path);
  }
  return info->size_bytes;
}

std::string StateRows::Read(size_t first) const {
  std::vector<std::string> paths;
  for (size_t i = first; i < segments_.size(); ++i) {
    SizeOf(i);
    paths.push_back(StateFilePath(change_.log(), segments_[i]));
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
