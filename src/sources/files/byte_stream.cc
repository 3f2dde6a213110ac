#include "sources/files/byte_stream.h"

#include <algorithm>

#include "base/units.h"
#include "storage/path.h"

namespace silt::sources::files {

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
