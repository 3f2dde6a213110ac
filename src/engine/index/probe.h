#pragma once

#include "engine/index/lanes.h"
#include "engine/index/segment.h"

namespace silt::engine {

// What is sought in a segment. They are sorted by rank.
struct Probes {
  struct Probe {
    int64_t rank = 0;
    int64_t check = 0;
    // The entry of `keys` that holds the key's values. Without keys, the file's index in the scan.
    size_t origin = 0;

    auto operator<=>(const Probe&) const = default;
  };

  std::vector<Probe> sorted;
  schema::Schema key_columns;
  std::vector<ColumnLanes> key_layout;
  Entries keys{0};
};

// A segment's part in one lookup.
struct SegmentSearch {
  std::shared_ptr<const Segment> segment;
  // For each of the segment's files, the indexes in the scan for which it answers.
  std::vector<std::vector<size_t>> ordinals;
  // For each wanted value, its position among the segment's.
  std::vector<size_t> value_positions;
  std::shared_ptr<const Probes> probes;
};

// A segment turned out to be unusable in the middle of a search.
class SegmentFault : public Error {
 public:
  SegmentFault(std::string location, bool is_lasting)
      : Error("the index {} cannot be read", location),
        path(std::move(location)),
        is_damage(is_lasting) {}

  std::string path;
  bool is_damage;
};

// Gives the rows that the probes find, and that a scan of `spec` would give. Their columns are the
// keys, `values`, kFileColumn and kRowColumn. Reading them throws SegmentFault.
std::shared_ptr<RowProducer> MakeProbeProducer(ScanSpec spec, const schema::Schema& values,
                                               std::vector<SegmentSearch> searches);

}  // namespace silt::engine
