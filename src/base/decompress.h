#pragma once

#include <memory>
#include <string>

#include "base/unreadable.h"

namespace silt {

// Undoes a compression piece by piece. Its calls throw Unreadable for damaged data.
class Decompressor {
 public:
  enum class Codec : uint8_t { kGzip, kDeflate, kZstd };
  static std::unique_ptr<Decompressor> For(Codec codec);

  virtual ~Decompressor() = default;
  // Takes from the front of `input`, and appends at most `room` bytes to `output`.
  virtual void Run(std::string_view& input, std::string& output, size_t room) = 0;
  // Whether the input so far ends where a compressed stream does.
  virtual bool is_complete() const = 0;
};

enum class BlockCodec : uint8_t { kSnappy, kGzip, kDeflate, kZstd };
// All of a block at once. Throws Unreadable if it is damaged, or larger than `most_bytes`.
std::string DecompressBlock(BlockCodec codec, std::string_view packed, size_t most_bytes);

}  // namespace silt
