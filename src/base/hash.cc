#include "base/hash.h"

#include <fmt/format.h>
#include <xxhash.h>
#include <zlib.h>

#include "base/error.h"

namespace silt {

std::string Digest::Hex() const {
  return fmt::format("{:016x}{:016x}", high, low);
}

Digest HashBytes(std::string_view bytes, uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
  return {.low = hash.low64, .high = hash.high64};
}

std::string BigEndianCrc32(std::string_view bytes) {
  const uint32_t checksum =
      __builtin_bswap32(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.begin()), bytes.size()));
  return {reinterpret_cast<const char*>(&checksum), sizeof checksum};
}

Hasher::Hasher() : state_(XXH3_createState()) {
  SILT_CHECK(state_ != nullptr);
  XXH3_128bits_reset(state_.get());
}

void Hasher::Add(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

Digest Hasher::digest() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return {.low = hash.low64, .high = hash.high64};
}

void Hasher::Free::operator()(XXH3_state_s* state) const {
  XXH3_freeState(state);
}

}  // namespace silt
