#include "sources/files/text_stream.h"

#include <algorithm>

#include "base/strings.h"

namespace silt::sources::files {
namespace {

using namespace std::string_view_literals;

void RefuseBinary(std::string_view start) {
  for (const auto& [magic, what] :
       {std::pair("PK\x03\x04"sv,
                  "a ZIP archive or an Excel workbook. Give it the ending .zip, or "
                  "read it with format xlsx"),
        {"\xD0\xCF\x11\xE0"sv, "an Excel workbook in the old format. Save it as .xlsx"},
        {"PAR1\x15"sv, "a Parquet file. Read it with format parquet"},
        {"Obj\x01"sv, "an Avro file. Read it with format avro"},
        {"%PDF-"sv, "a PDF document. Leave it out with a pattern in path"}}) {
    if (start.starts_with(magic)) {
      throw FileError("it is no text, but {}", what);
    }
  }
}

}  // namespace

TextStream::TextStream(const Landing& landing, const InputFile& file,
                       std::optional<std::string> encoding)
    : bytes_(landing, file), encoding_(std::move(encoding)) {
  // In CSV, that depends on the quotes.
  if (file.format == Format::kCsv || file.format == Format::kWorkbook) {
    ends_lines_with_cr_ = false;
  }
}

bool TextStream::Append(std::string& output, size_t size) {
  const size_t start = output.size();
  const bool has_more = bytes_.Append(output, size);
  const bool is_last = output.size() - start < size;
  if (!std::exchange(has_begun_, true)) {
    Begin(output, start);
  }
  if (decoder_) {
    const std::string bytes = output.substr(start);
    output.resize(start);
    decoder_->Append(bytes, output);
    if (is_last) {
      decoder_->Finish(output);
    }
  }
  if (position_ == 0 && output.substr(start, 4).find('\0') != std::string::npos) {
    throw FileError(
        "it starts with a zero byte, so it is no text, or needs an encoding such as 'utf-16le'");
  }
  if (!ends_lines_with_cr_) {
    ends_lines_with_cr_ = output.find('\n', start) == std::string::npos &&
                          output.find('\r', start) < output.size() - 1;
  }
  if (*ends_lines_with_cr_) {
    std::replace(output.begin() + static_cast<ptrdiff_t>(start), output.end(), '\r', '\n');
  }
  position_ += static_cast<int64_t>(output.size() - start);
  return has_more;
}

bool TextStream::SkipLoaded() {
  const int64_t before = bytes_.bytes_read();
  if (decoder_ || ends_lines_with_cr_ != false || !bytes_.SkipLoaded()) {
    return false;
  }
  position_ += bytes_.bytes_read() - before;
  return true;
}

void TextStream::Begin(std::string& output, size_t start) {
  const std::string_view first = std::string_view(output).substr(start);
  RefuseBinary(first);
  for (const auto& [mark, encoding] : {std::pair(kByteOrderMark, "utf-8"),
                                       {"\xFF\xFE\0\0"sv, "utf-32le"},
                                       {"\0\0\xFE\xFF"sv, "utf-32be"},
                                       {"\xFF\xFE"sv, "utf-16le"},
                                       {"\xFE\xFF"sv, "utf-16be"}}) {
    if (first.starts_with(mark)) {
      output.erase(start, mark.size());
      encoding_ = encoding;
      break;
    }
  }
  if (encoding_ && !EqualsIgnoreCase(*encoding_, "utf-8")) {
    decoder_.emplace(*encoding_);
  }
}

}  // namespace silt::sources::files
