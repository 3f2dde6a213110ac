#include "sources/files/byte_stream.h"

#include <snappy.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

#include "base/units.h"
#include "storage/path.h"

namespace silt::sources::files {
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
      throw FileError("its compressed data is damaged ({})",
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
      throw FileError("its compressed data is damaged ({})", ZSTD_getErrorName(status));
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
  } else if (codec == BlockCodec::kBzip2OrXz) {
    ArchiveReader reader(ArchiveReader::Kind::kStream, std::ssize(packed),
                         [&](int64_t offset) { return std::string(packed.substr(offset)); });
    reader.NextMember();
    while (data.size() <= most_bytes && reader.Append(data, packed.size() + data.size() + 1)) {
    }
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
    throw FileError("a block of its compressed data is damaged, or past the limit of {}",
                    FormatBytes(static_cast<int64_t>(most_bytes)));
  }
  return data;
}

ByteStream::ByteStream(const Landing& landing, const InputFile& file)
    : landing_(landing),
      input_(file),
      file_(landing.Open(file)),
      size_bytes_(file.size_to_read()),
      allowance_(size_bytes_) {
  constexpr size_t kPieceBytes = 1 << 16;
  const std::string start = file_->ReadString(0, std::min<int64_t>(10, size_bytes_));
  if (start.starts_with("\x1F\x8B")) {
    decompressor_ = Decompressor::For(Decompressor::Codec::kGzip);
  } else if (start.starts_with("\x28\xB5\x2F\xFD")) {
    decompressor_ = Decompressor::For(Decompressor::Codec::kZstd);
  } else if (start.starts_with("\3757zXZ") ||
             (start.starts_with("BZh") &&
              (start.ends_with("1AY&SY") || start.ends_with("8P\x90")))) {
    unpacker_ = std::make_unique<ArchiveReader>(ArchiveReader::Kind::kStream, size_bytes_,
                                                [this](int64_t /*offset*/) {
                                                  std::string piece;
                                                  AppendRaw(piece, kPieceBytes);
                                                  return piece;
                                                });
    unpacker_->NextMember();
  }
}

bool ByteStream::SkipLoaded() {
  if (!input_.can_skip_loaded || offset_ >= input_.bytes_loaded || decompressor_ || unpacker_ ||
      input_.stand_in || file_->ReadString(input_.bytes_loaded - 1, 1) != "\n") {
    return false;
  }
  offset_ = input_.bytes_loaded;
  has_skipped_ = true;
  return true;
}

void ByteStream::AppendUnpacked(std::string& output, size_t size) {
  const size_t start = output.size();
  unpacker_->Append(output, size);
  allowance_.Spend(output.size() - start);
  // libarchive stops in silence at what is not compressed.
  if (output.size() < start + size && offset_ < size_bytes_) {
    throw FileError("there are other bytes behind its compressed data");
  }
}

void ByteStream::AppendRaw(std::string& output, size_t size) {
  const size_t start = output.size();
  output.resize(start + std::min<size_t>(size, size_bytes_ - offset_));
  file_->Read(offset_, &output[start], output.size() - start);
  hasher_.Add(std::string_view(output).substr(start));
  offset_ += static_cast<int64_t>(output.size() - start);
  if (offset_ == size_bytes_ && output.size() > start) {
    CheckNotOverwritten();
  }
}

// One that was renamed over has stayed whole. An object is checked with each request.
void ByteStream::CheckNotOverwritten() const {
  if (landing_.files_may_grow || input_.stand_in || storage::IsUrl(landing_.root)) {
    return;
  }
  const auto now = landing_.storage.Stat(landing_.Locate(input_.path));
  if (now && now->inode == input_.info.inode && now->stamp != input_.info.stamp) {
    landing_.FailAsChanged(input_);
  }
}

bool ByteStream::Append(std::string& output, size_t size) {
  constexpr size_t kPieceBytes = 1 << 16;
  const size_t start = output.size();
  if (unpacker_) {
    AppendUnpacked(output, size);
  } else if (!decompressor_) {
    AppendRaw(output, size);
  }
  while (decompressor_ && output.size() < start + size) {
    if (unread_.empty()) {
      compressed_.clear();
      AppendRaw(compressed_, kPieceBytes);
      unread_ = compressed_;
    }
    const bool has_input = !unread_.empty();
    const size_t before = output.size();
    decompressor_->Run(unread_, output, kPieceBytes);
    if (!has_input && output.size() == before) {
      if (!decompressor_->is_complete()) {
        throw FileError("its compressed data ends early, so it may still be being written");
      }
      break;
    }
  }
  return output.size() > start;
}

}  // namespace silt::sources::files
