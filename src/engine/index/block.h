#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// The blocks of an index. Each holds a few entries, and any one value is read without decoding the
// others.
namespace silt::engine {

// An index cannot be read. That is never an error for the user, since the table can be scanned.
class IndexFault : public Error {
 public:
  using Error::Error;
};

// An entry is one integer in each lane. Bytes lie in the heap, where two lanes point.
class Entries {
 public:
  explicit Entries(size_t lane_count) : lanes(lane_count) {}

  size_t size() const { return lanes[0].size(); }
  int64_t Get(size_t lane, size_t entry) const { return lanes[lane][entry]; }
  std::string_view heap() const { return heap_; }
  // Returns the offset of the bytes in the heap. Those that were added lately are not added again.
  int64_t AddBytes(std::string_view bytes);
  void Clear();
  // Appends them as a block, in which each lane takes as many bits as its range of values needs.
  void Pack(std::string& bytes) const;

  std::vector<std::vector<int64_t>> lanes;

 private:
  std::string heap_;
  std::vector<size_t> recent_offsets_;  // By the hash of the bytes.
};

// Reads what Entries::Pack wrote, in place.
class Block {
 public:
  // The bytes must outlive their use. Throws IndexFault unless they are a block of so many lanes.
  void Parse(std::string_view bytes, size_t lane_count);

  size_t size() const { return size_; }
  std::string_view heap() const { return heap_; }

  int64_t Get(size_t lane, size_t entry) const {
    const Lane& packed = lanes_[lane];
    const size_t bit = entry * packed.width;
    uint64_t word = 0;
    std::memcpy(&word, packed.bits + (bit / 8), sizeof(word));
    return static_cast<int64_t>(packed.base + ((word >> (bit % 8)) & packed.mask));
  }

  // The first entry whose value in this lane, which must ascend, is not below `value`.
  size_t LowerBound(size_t lane, int64_t value) const;

 private:
  struct Lane {
    uint64_t base = 0;
    uint64_t mask = 0;
    size_t width = 0;
    const char* bits = nullptr;
  };

  size_t size_ = 0;
  std::vector<Lane> lanes_;
  std::string_view heap_;
};

}  // namespace silt::engine
