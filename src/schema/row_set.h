#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct roaring64_bitmap_s;

namespace silt::schema {

inline constexpr std::string_view kBlobMagic = "\xD1\xD3\x39\x64";

// A set of row positions within one data file. Several threads may read it at once.
class RowSet {
 public:
  RowSet();
  RowSet(const RowSet& other);
  RowSet(RowSet&&) noexcept = default;
  RowSet& operator=(RowSet other) noexcept;
  ~RowSet() = default;

  // From the portable 64-bit Roaring format. Throws if the bytes are malformed.
  static RowSet Deserialize(std::string_view bytes);
  std::string Serialize() const;
  // A deletion vector as Delta's and Iceberg's files hold it: the same, between a length with a
  // magic number and a checksum.
  static RowSet FromBlob(std::string_view blob);
  std::string ToBlob() const;

  void Add(uint64_t row);
  void Add(std::span<const uint64_t> rows);
  RowSet& operator|=(const RowSet& other);
  RowSet& operator-=(const RowSet& other);

  int64_t size() const;
  bool empty() const { return size() == 0; }
  bool Contains(uint64_t row) const;
  // In ascending order.
  std::vector<uint64_t> Members() const;

  // Writes to `offsets` the members of [first, first + count) as distances from `first`, in order,
  // and returns how many there are.
  size_t Select(uint64_t first, size_t count, uint32_t* offsets) const;

 private:
  struct Free {
    void operator()(roaring64_bitmap_s* bitmap) const;
  };
  std::unique_ptr<roaring64_bitmap_s, Free> bitmap_;
};

}  // namespace silt::schema
