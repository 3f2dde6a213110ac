#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace silt {

// XXH3 with 128 bits. Digests are stored, so the function must never change.
struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const Digest&) const = default;
  std::string Hex() const;
};

Digest HashBytes(std::string_view bytes, uint64_t seed = 0);

// The four bytes of the checksum that other programs' formats use.
std::string BigEndianCrc32(std::string_view bytes);

// Gives the digest of HashBytes for bytes that come in pieces.
class Hasher {
 public:
  Hasher();
  void Add(std::string_view bytes);
  Digest digest() const;

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };
  std::unique_ptr<XXH3_state_s, Free> state_;
};

}  // namespace silt
