#include "sources/files/byte_stream.h"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>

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

ByteStream::ByteStream(const Landing& landing, const InputFile& file)
    : landing_(landing),
      input_(file),
      file_(landing.Open(file)),
      size_bytes_(file.info.size_bytes) {
  const std::string start = file_->ReadString(0, std::min<int64_t>(4, size_bytes_));
  if (start.starts_with("\x1F\x8B")) {
    decompressor_ = Decompressor::For(Decompressor::Codec::kGzip);
  } else if (start == "\x28\xB5\x2F\xFD") {
    decompressor_ = Decompressor::For(Decompressor::Codec::kZstd);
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
  if (landing_.files_may_grow || storage::IsUrl(landing_.root)) {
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
  if (!decompressor_) {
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
