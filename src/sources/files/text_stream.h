#pragma once

#include <optional>
#include <string>

#include "sources/files/byte_stream.h"
#include "sources/files/decoder.h"
#include "sources/records/utf8.h"

namespace silt::sources::files {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// A file's text from its start, as UTF-8 with no byte-order mark. Such a mark comes before the
// `encoding`. Invalid bytes come through as invalid UTF-8, to be refused with their line.
class TextStream {
 public:
  TextStream(const Landing& landing, const InputFile& file, std::optional<std::string> encoding);

  // Appends the text of about `size` bytes. Returns false at the end.
  bool Append(std::string& output, size_t size);
  // See ByteStream::SkipLoaded.
  bool SkipLoaded();
  // How much text it has given.
  int64_t position() const { return position_; }
  const ByteStream& bytes() const { return bytes_; }

 private:
  void Begin(std::string& output, size_t start);

  ByteStream bytes_;
  std::optional<std::string> encoding_;
  std::optional<Decoder> decoder_;
  bool has_begun_ = false;
  std::optional<bool> ends_lines_with_cr_;
  int64_t position_ = 0;
};

using records::EscapeInvalidUtf8;
using records::IsUtf8;

}  // namespace silt::sources::files
