// A block is the number of its entries; for each lane its least value, a width, and the distances
// from that value in so many bits; the heap; and padding, so that each value can be loaded as a
// word.

#include "engine/index/block.h"

#include <algorithm>
#include <bit>

namespace silt::engine {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kPaddingBytes = 8;
// A wider value that begins inside a byte would not fit into one word.
constexpr size_t kMostUnalignedBits = 56;

void AppendVarint(uint64_t value, std::string& bytes) {
  for (; value >= 0x80; value >>= 7U) {
    bytes.push_back(static_cast<char>(value | 0x80U));
  }
  bytes.push_back(static_cast<char>(value));
}

uint64_t TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < std::min<size_t>(bytes.size(), 10); ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    value |= uint64_t{byte & 0x7FU} << (7 * i);
    if (byte < 0x80) {
      bytes.remove_prefix(i + 1);
      return value;
    }
  }
  throw IndexFault("a block ends early");
}

void PackLane(const std::vector<int64_t>& values, std::string& bytes) {
  const auto [least, greatest] = std::ranges::minmax(values);
  const auto base = static_cast<uint64_t>(least);
  size_t width = std::bit_width(static_cast<uint64_t>(greatest) - base);
  width = width > kMostUnalignedBits ? 64 : width;
  AppendVarint(base, bytes);
  AppendVarint(width, bytes);
  if (width == 0) {
    return;
  }
  const size_t start = bytes.size();
  const size_t length = ((values.size() * width) + 7) / 8;
  bytes.resize(start + length + kPaddingBytes);
  char* out = bytes.data() + start;
  uint64_t pending = 0;
  size_t pending_bits = 0;
  for (const int64_t value : values) {
    pending |= (static_cast<uint64_t>(value) - base) << pending_bits;
    std::memcpy(out, &pending, sizeof(pending));
    pending_bits += width;
    out += pending_bits / 8;
    pending = pending_bits == 64 ? 0 : pending >> (pending_bits / 8 * 8);
    pending_bits %= 8;
  }
  bytes.resize(start + length);
}

}  // namespace

int64_t Entries::AddBytes(std::string_view bytes) {
  constexpr size_t kRemembered = 256;
  recent_offsets_.resize(kRemembered);
  size_t& offset = recent_offsets_[std::hash<std::string_view>()(bytes) % kRemembered];
  if (offset > heap_.size() || heap().substr(offset, bytes.size()) != bytes) {
    offset = heap_.size();
    heap_.append(bytes);
  }
  return static_cast<int64_t>(offset);
}

void Entries::Clear() {
  for (std::vector<int64_t>& lane : lanes) {
    lane.clear();
  }
  heap_.clear();
}

void Entries::Pack(std::string& bytes) const {
  AppendVarint(size(), bytes);
  for (const std::vector<int64_t>& lane : lanes) {
    PackLane(lane, bytes);
  }
  bytes.append(heap_).append(kPaddingBytes, '\0');
}

void Block::Parse(std::string_view bytes, size_t lane_count) {
  constexpr size_t kMostEntries = 1 << 16;
  bytes.remove_suffix(std::min(bytes.size(), kPaddingBytes));
  size_ = TakeVarint(bytes);
  lanes_.resize(lane_count);
  for (Lane& lane : lanes_) {
    lane.base = TakeVarint(bytes);
    lane.width = TakeVarint(bytes);
    const size_t length = ((size_ * lane.width) + 7) / 8;
    if (size_ > kMostEntries || lane.width > 64 || length > bytes.size()) {
      throw IndexFault("a block is malformed");
    }
    lane.mask = lane.width == 64 ? UINT64_MAX : (uint64_t{1} << lane.width) - 1;
    lane.bits = bytes.data();
    bytes.remove_prefix(length);
  }
  heap_ = bytes;
}

size_t Block::LowerBound(size_t lane, int64_t value) const {
  size_t first = 0;
  for (size_t end = size_; first < end;) {
    const size_t middle = (first + end) / 2;
    if (Get(lane, middle) < value) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

}  // namespace silt::engine
