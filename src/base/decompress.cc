#include "base/decompress.h"

#include <snappy.h>
#include <zlib.h>
#include <zstd.h>

#include "base/units.h"

namespace silt {
namespace {

class Inflater final : public Decompressor {
 public:
  explicit Inflater(bool is_gzip) {
    SILT_CHECK(inflateInit2(&stream_, is_gzip ? MAX_WBITS + 16 : -MAX_WBITS) == Z_OK);
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() override { inflateEnd(&stream_); }

  void Run(std::string_view& input, std::string& output, size_t room) override {
    if (is_complete_ && input.empty()) {
      return;
    }
    // A gzip file may be several, one after the other.
    if (is_complete_) {
      inflateReset(&stream_);
    }
    const size_t start = output.size();
    output.resize(start + room);
    stream_.next_in = reinterpret_cast<const Bytef*>(input.begin());
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<Bytef*>(&output[start]);
    stream_.avail_out = room;
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      throw Unreadable("its compressed data is damaged ({})",
                       stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    is_complete_ = status == Z_STREAM_END;
    input.remove_prefix(input.size() - stream_.avail_in);
    output.resize(output.size() - stream_.avail_out);
  }

  bool is_complete() const override { return is_complete_; }

 private:
  z_stream stream_{};
  bool is_complete_ = false;
};

class ZstdDecompressor final : public Decompressor {
 public:
  void Run(std::string_view& input, std::string& output, size_t room) override {
    if (is_complete_ && input.empty()) {
      return;
    }
    const size_t start = output.size();
    output.resize(start + room);
    ZSTD_inBuffer from{input.begin(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), start};
    const size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(status) != 0) {
      throw Unreadable("its compressed data is damaged ({})", ZSTD_getErrorName(status));
    }
    is_complete_ = status == 0;
    input.remove_prefix(from.pos);
    output.resize(to.pos);
  }

  bool is_complete() const override { return is_complete_; }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool is_complete_ = false;
};

}  // namespace

std::unique_ptr<Decompressor> Decompressor::For(Codec codec) {
  if (codec == Codec::kZstd) {
    return std::make_unique<ZstdDecompressor>();
  }
  return std::make_unique<Inflater>(codec == Codec::kGzip);
}

std::string DecompressBlock(BlockCodec codec, std::string_view packed, size_t most_bytes) {
  std::string data;
  bool is_whole = true;
  if (codec == BlockCodec::kSnappy) {
    size_t length = 0;
    is_whole = snappy::GetUncompressedLength(packed.begin(), packed.size(), &length) &&
               length <= most_bytes && snappy::Uncompress(packed.begin(), packed.size(), &data);
  } else {
    using Codec = Decompressor::Codec;
    const Codec of_zlib = codec == BlockCodec::kGzip ? Codec::kGzip : Codec::kDeflate;
    const auto decompressor =
        Decompressor::For(codec == BlockCodec::kZstd ? Codec::kZstd : of_zlib);
    while (is_whole && !decompressor->is_complete() && data.size() <= most_bytes) {
      const size_t progress = data.size() - packed.size();
      decompressor->Run(packed, data, packed.size() + data.size() + 1);
      is_whole = data.size() - packed.size() != progress;
    }
  }
  if (!is_whole || data.size() > most_bytes) {
    throw Unreadable("a block of its compressed data is damaged, or past the limit of {}",
                     FormatBytes(static_cast<int64_t>(most_bytes)));
  }
  return data;
}

}  // namespace silt
