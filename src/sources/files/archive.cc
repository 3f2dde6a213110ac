#include "sources/files/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>

#include "base/shared_library.h"
#include "sources/files/input_file.h"

#define SILT_ARCHIVE(name) SILT_FROM_LIBRARY(LibArchive, archive_##name)

namespace silt::sources::files {
namespace {

const SharedLibrary& LibArchive() {
  static const SharedLibrary kLibrary("libarchive.so.13");
  return kLibrary;
}

// libarchive gives names in the thread's locale, and drops those that this cannot spell.
std::shared_ptr<void> SpeakUtf8() {
  static const auto kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return {nullptr, [usual = uselocale(kUtf8)](void* /*nothing*/) { uselocale(usual); }};
}

std::string CauseOf(archive* failed) {
  const char* cause = SILT_ARCHIVE(error_string)(failed);
  return cause != nullptr ? cause : "no cause is given";
}

}  // namespace

ArchiveReader ArchiveReader::Of(const storage::ReadableFile& file) {
  static constexpr int64_t kPieceBytes = 1 << 18;
  const int64_t size = file.info().size_bytes;
  return {Kind::kMembers, size, [&file, size](int64_t offset) {
            return file.ReadString(offset, std::min(kPieceBytes, size - offset));
          }};
}

ArchiveReader::ArchiveReader(Kind kind, int64_t size_bytes, Fetch fetch)
    : kind_(kind),
      size_bytes_(size_bytes),
      fetch_(std::move(fetch)),
      archive_(SILT_ARCHIVE(read_new)()) {}

ArchiveReader::~ArchiveReader() {
  SILT_ARCHIVE(read_free)(archive_);
}

void ArchiveReader::Open() {
  SILT_ARCHIVE(read_support_filter_bzip2)(archive_);
  SILT_ARCHIVE(read_support_filter_xz)(archive_);
  if (kind_ == Kind::kStream) {
    SILT_ARCHIVE(read_support_format_raw)(archive_);
    SILT_ARCHIVE(read_support_format_empty)(archive_);
  } else {
    SILT_ARCHIVE(read_support_filter_gzip)(archive_);
    SILT_ARCHIVE(read_support_filter_zstd)(archive_);
    SILT_ARCHIVE(read_support_format_tar)(archive_);
    // This one needs the list at the archive's end, so one that is cut short gives nothing.
    SILT_ARCHIVE(read_support_format_zip_seekable)(archive_);
    SILT_ARCHIVE(read_set_seek_callback)(
        archive_, [](archive* /*own*/, void* self, la_int64_t offset, int whence) -> la_int64_t {
          auto& reader = *static_cast<ArchiveReader*>(self);
          const int64_t from = whence == SEEK_CUR ? reader.offset_ : 0;
          offset += whence == SEEK_END ? reader.size_bytes_ : from;
          return reader.offset_ = std::clamp<int64_t>(offset, 0, reader.size_bytes_);
        });
  }
  const auto read = [](archive* /*own*/, void* self, const void** bytes) -> la_ssize_t {
    auto& reader = *static_cast<ArchiveReader*>(self);
    try {
      reader.piece_ = reader.fetch_(reader.offset_);
    } catch (...) {
      reader.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
    *bytes = reader.piece_.data();
    reader.offset_ += std::ssize(reader.piece_);
    return std::ssize(reader.piece_);
  };
  Checked(SILT_ARCHIVE(read_open)(archive_, this, nullptr, read, nullptr));
  if (kind_ == Kind::kStream && SILT_ARCHIVE(filter_code)(archive_, 0) == ARCHIVE_FILTER_NONE) {
    throw FileError("its compressed data is damaged at its start");
  }
}

int64_t ArchiveReader::Checked(int64_t status) const {
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  if (status < 0) {
    throw FileError("it cannot be unpacked, so it may be damaged or still being written ({})",
                    CauseOf(archive_));
  }
  return status;
}

std::optional<std::string> ArchiveReader::NextMember() {
  const auto locale = SpeakUtf8();
  if (!std::exchange(is_open_, true)) {
    Open();
  }
  has_member_ = false;
  for (archive_entry* entry = nullptr;;) {
    const int status = SILT_ARCHIVE(read_next_header)(archive_, &entry);
    if (Checked(status == ARCHIVE_WARN ? 0 : status) == ARCHIVE_EOF) {
      return std::nullopt;
    }
    if (SILT_ARCHIVE(entry_filetype)(entry) == AE_IFREG) {
      const char* path = SILT_ARCHIVE(entry_pathname)(entry);
      has_member_ = true;
      return path != nullptr ? path : "unnamed";
    }
  }
}

bool ArchiveReader::Append(std::string& output, size_t size) {
  const size_t start = output.size();
  size_t end = start;
  output.resize(start + size);
  while (has_member_ && end < output.size()) {
    const int64_t count =
        Checked(SILT_ARCHIVE(read_data)(archive_, &output[end], output.size() - end));
    has_member_ = count > 0;
    end += count;
  }
  output.resize(end);
  return end > start;
}

ZipWriter::ZipWriter() : archive_(SILT_ARCHIVE(write_new)()) {
  SILT_ARCHIVE(write_set_format_zip)(archive_);
  // Some spreadsheet programs take an archive with the 64-bit extensions for a damaged one.
  SILT_ARCHIVE(write_set_options)(archive_, "zip:!zip64");
  SILT_ARCHIVE(write_set_bytes_per_block)(archive_, 0);
  const auto write = [](archive* /*own*/, void* self, const void* bytes, size_t size) {
    static_cast<ZipWriter*>(self)->bytes_.append(static_cast<const char*>(bytes), size);
    return static_cast<la_ssize_t>(size);
  };
  SILT_ARCHIVE(write_open)(archive_, this, nullptr, write, nullptr);
}

ZipWriter::~ZipWriter() {
  SILT_ARCHIVE(write_free)(archive_);
}

void ZipWriter::Check(int64_t status) const {
  if (status < 0) {
    throw Error("cannot write the archive: {}", CauseOf(archive_));
  }
}

void ZipWriter::BeginMember(const char* path) {
  const std::shared_ptr<archive_entry> entry(SILT_ARCHIVE(entry_new)(), SILT_ARCHIVE(entry_free));
  SILT_ARCHIVE(entry_set_pathname)(entry.get(), path);
  SILT_ARCHIVE(entry_set_mode)(entry.get(), AE_IFREG | 0644);
  Check(SILT_ARCHIVE(write_header)(archive_, entry.get()));
}

void ZipWriter::Append(std::string_view bytes) {
  Check(SILT_ARCHIVE(write_data)(archive_, bytes.begin(), bytes.size()));
}

std::string ZipWriter::Finish() {
  Check(SILT_ARCHIVE(write_close)(archive_));
  return std::move(bytes_);
}

}  // namespace silt::sources::files
