#include "engine/index/policy.h"

#include "base/units.h"
#include "engine/index/locate.h"
#include "schema/statistics.h"

namespace silt::engine {

IndexMode ChosenIndexMode() {
  const char* setting = std::getenv("SILT_INDEXES");
  const std::string_view mode = setting != nullptr && *setting != '\0' ? setting : "auto";
  if (mode == "always") {
    return IndexMode::kAlways;
  }
  if (mode == "never") {
    return IndexMode::kNever;
  }
  if (mode != "auto") {
    throw Error("SILT_INDEXES is {}. Set it to auto, always or never.", mode);
  }
  return IndexMode::kAuto;
}

int64_t StoredRowsOf(const schema::DataFile& file) {
  constexpr int64_t kAssumedRowBytes = 10;
  return schema::Statistics::Parse(file.stats)
      .row_count.value_or(file.size_bytes / kAssumedRowBytes);
}

bool MayHaveIndex(const ScanSpec& spec) {
  int64_t bytes = 0;
  for (const ScanFile& file : spec.files) {
    bytes += file.action->size_bytes;
  }
  const IndexMode mode = ChosenIndexMode();
  return mode == IndexMode::kAlways || (mode == IndexMode::kAuto && bytes >= kMebibyte);
}

bool IndexPays(double keys, double rows) {
  return ChosenIndexMode() != IndexMode::kNever &&
         rows >= std::max<double>(kLeastIndexedRows, keys * kRowsPerProbe);
}

std::vector<size_t> IndexWish::DueFiles() const {
  // An index of files that statistics prune well would take too many lookups to earn its keep.
  constexpr int64_t kMostRowsPerScannedRow = 50;
  const bool is_forced = ChosenIndexMode() == IndexMode::kAlways;
  std::vector<size_t> files;
  int64_t scanned = 0;
  for (size_t i = 0; i < spec.files.size(); ++i) {
    // A file of which no row is asked for has an index already.
    const auto& only_rows = spec.files[i].only_rows;
    if (const int64_t rows = spec.rows_scanned->at(i);
        rows > 0 && !(only_rows && only_rows->empty())) {
      files.push_back(i);
      scanned += rows;
    }
  }
  if (is_forced) {
    return files;
  }
  if (scanned < std::max(kLeastIndexedRows, indexed_cost)) {
    return {};
  }
  int64_t stored = 0;
  for (const size_t i : files) {
    stored += StoredRowsOf(*spec.files[i].action);
  }
  return stored <= kMostRowsPerScannedRow * scanned ? files : std::vector<size_t>();
}

}  // namespace silt::engine
