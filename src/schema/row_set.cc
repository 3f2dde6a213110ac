#include "schema/row_set.h"

#include <roaring/roaring64.h>

#include "base/error.h"
#include "base/hash.h"

namespace silt::schema {

RowSet::RowSet() : bitmap_(roaring64_bitmap_create()) {}

RowSet::RowSet(const RowSet& other) : bitmap_(roaring64_bitmap_copy(other.bitmap_.get())) {}

RowSet& RowSet::operator=(RowSet other) noexcept {
  bitmap_.swap(other.bitmap_);
  return *this;
}

RowSet RowSet::Deserialize(std::string_view bytes) {
  RowSet rows;
  rows.bitmap_.reset(roaring64_bitmap_portable_deserialize_safe(bytes.begin(), bytes.size()));
  const char* reason = nullptr;
  if (!rows.bitmap_ || !roaring64_bitmap_internal_validate(rows.bitmap_.get(), &reason)) {
    throw Error("it holds no valid bitmap");
  }
  return rows;
}

std::string RowSet::Serialize() const {
  const RowSet packed = *this;
  roaring64_bitmap_run_optimize(packed.bitmap_.get());
  std::string bytes(roaring64_bitmap_portable_size_in_bytes(packed.bitmap_.get()), '\0');
  roaring64_bitmap_portable_serialize(packed.bitmap_.get(), bytes.data());
  return bytes;
}

RowSet RowSet::FromBlob(std::string_view blob) {
  constexpr size_t kFrameBytes = 12;
  if (blob.size() < kFrameBytes || blob.substr(4, 4) != kBlobMagic ||
      BigEndianCrc32(blob.substr(4, blob.size() - 8)) != blob.substr(blob.size() - 4)) {
    throw Error("its magic number or its checksum is wrong");
  }
  return Deserialize(blob.substr(8, blob.size() - kFrameBytes));
}

std::string RowSet::ToBlob() const {
  const std::string bytes = std::string(kBlobMagic) + Serialize();
  const uint32_t length = __builtin_bswap32(bytes.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + bytes +
         BigEndianCrc32(bytes);
}

void RowSet::Add(uint64_t row) {
  roaring64_bitmap_add(bitmap_.get(), row);
}

void RowSet::Add(std::span<const uint64_t> rows) {
  roaring64_bitmap_add_many(bitmap_.get(), rows.size(), rows.data());
}

RowSet& RowSet::operator|=(const RowSet& other) {
  roaring64_bitmap_or_inplace(bitmap_.get(), other.bitmap_.get());
  return *this;
}

RowSet& RowSet::operator-=(const RowSet& other) {
  roaring64_bitmap_andnot_inplace(bitmap_.get(), other.bitmap_.get());
  return *this;
}

int64_t RowSet::size() const {
  return static_cast<int64_t>(roaring64_bitmap_get_cardinality(bitmap_.get()));
}

bool RowSet::Contains(uint64_t row) const {
  return roaring64_bitmap_contains(bitmap_.get(), row);
}

std::vector<uint64_t> RowSet::Members() const {
  std::vector<uint64_t> rows(size());
  roaring64_bitmap_to_uint64_array(bitmap_.get(), rows.data());
  return rows;
}

size_t RowSet::Select(uint64_t first, size_t count, uint32_t* offsets) const {
  const std::unique_ptr<roaring64_iterator_t, void (*)(roaring64_iterator_t*)> cursor(
      roaring64_iterator_create(bitmap_.get()), roaring64_iterator_free);
  size_t found = 0;
  for (bool more = roaring64_iterator_move_equalorlarger(cursor.get(), first); more;
       more = roaring64_iterator_advance(cursor.get())) {
    const uint64_t offset = roaring64_iterator_value(cursor.get()) - first;
    if (offset >= count) {
      break;
    }
    offsets[found++] = static_cast<uint32_t>(offset);
  }
  return found;
}

void RowSet::Free::operator()(roaring64_bitmap_s* bitmap) const {
  roaring64_bitmap_free(bitmap);
}

}  // namespace silt::schema
