#pragma once

#include <cstdint>
#include <map>

#include "engine/index/segment.h"

// When an index is worth its cost. Internal to the engine.
namespace silt::engine {

// From the environment variable SILT_INDEXES.
enum class IndexMode : uint8_t { kAuto, kAlways, kNever };
IndexMode ChosenIndexMode();

// Parquet is decoded a row group at a time.
inline constexpr int64_t kAssumedGroupRows = 122'880;
// A scan of fewer rows takes about as long as a lookup's own statements.
inline constexpr int64_t kLeastIndexedRows = 500'000;
// A probe costs as much as scanning this many rows.
inline constexpr int64_t kRowsPerProbe = 20;

// From statistics, or else a guess from its size.
int64_t StoredRowsOf(const schema::DataFile& file);

// A lookup that had to scan files, for want of an index.
struct IndexWish {
  ScanSpec spec;  // Its rows_scanned tells what that took.
  IndexShape shape;
  std::string folder;
  int64_t probe_count = 0;
  // What the lookup would have cost with an index, in rows scanned.
  int64_t indexed_cost = 0;
  bool recurs = true;

  // The files to index, by their index in the scan. None if that would not pay.
  std::vector<size_t> DueFiles() const;
};

// What a session keeps from its lookups until it builds indexes.
struct IndexUse {
  std::vector<IndexWish> wishes;
  std::vector<std::string> damaged;                                // The paths of segments.
  std::map<std::pair<std::string, std::string>, Segments> opened;  // By folder and key id.
};

}  // namespace silt::engine
