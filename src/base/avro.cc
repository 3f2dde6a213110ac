#include "base/avro.h"

#include "base/decompress.h"
#include "base/hash.h"

namespace silt {

std::string UnpackAvroBlock(const std::string& codec, std::string_view packed, size_t most_bytes) {
  if (codec.empty() || codec == "null") {
    return std::string(packed);
  }
  if (codec == "deflate" || codec == "zstandard") {
    return DecompressBlock(codec == "deflate" ? BlockCodec::kDeflate : BlockCodec::kZstd, packed,
                           most_bytes);
  }
  if (codec != "snappy") {
    throw Unreadable("it is compressed with {}, which is no codec of Avro's specification", codec);
  }
  // The block ends with a checksum of the data.
  const size_t size = packed.size() - std::min<size_t>(packed.size(), 4);
  std::string data = DecompressBlock(BlockCodec::kSnappy, packed.substr(0, size), most_bytes);
  if (BigEndianCrc32(data) != packed.substr(size)) {
    throw Unreadable("its compressed data is damaged");
  }
  return data;
}

}  // namespace silt
