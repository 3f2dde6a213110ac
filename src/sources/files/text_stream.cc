#include "sources/files/text_stream.h"

#include <simdjson.h>

#include <algorithm>
#include <array>

namespace silt::sources::files {
namespace {

using namespace std::string_view_literals;

void AppendUtf8(std::string& output, uint32_t code) {
  const unsigned following =
      (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  constexpr std::array<uint32_t, 4> kLeads = {0, 0xC0, 0xE0, 0xF0};
  output += static_cast<char>(kLeads.at(following) | (code >> (6 * following)));
  for (unsigned i = following; i > 0; --i) {
    output += static_cast<char>(0x80U | ((code >> (6 * (i - 1))) & 0x3FU));
  }
}

std::string FromWindows1252(std::string_view bytes) {
  // Where it differs from Latin-1: 0x80 to 0x9F.
  constexpr std::u16string_view kExtras = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  std::string text;
  for (const unsigned char byte : bytes) {
    AppendUtf8(text, byte >= 0x80 && byte < 0xA0 ? kExtras[byte - 0x80] : byte);
  }
  return text;
}

bool IsAscii(std::string_view text) {
  unsigned char all = 0;
  for (const char byte : text) {
    all |= static_cast<unsigned char>(byte);
  }
  return all < 0x80;
}

// Windows-1252 hardly ever forms a valid sequence, and damage leaves most of UTF-8's valid.
std::optional<Encoding> Guess(std::string_view text, bool is_last) {
  int valid = 0;
  int invalid = 0;
  for (size_t at = IsAscii(text) ? text.size() : 0; at < text.size(); ++at) {
    if (static_cast<unsigned char>(text[at]) >= 0x80) {
      const size_t length = records::SequenceLength(text.substr(at));
      // The next piece may complete a character that this one cuts.
      ++(length > 0 || (!is_last && at + 3 >= text.size()) ? valid : invalid);
      at += std::max<size_t>(length, 1) - 1;
    }
  }
  if (valid + invalid == 0) {
    return std::nullopt;
  }
  return valid >= invalid ? Encoding::kUtf8 : Encoding::kWindows1252;
}

void RefuseBinary(std::string_view start) {
  for (const auto& [magic, what] : {std::pair("PK\x03\x04"sv, "a ZIP archive or an Excel workbook"),
                                    {"\xD0\xCF\x11\xE0"sv, "an Excel workbook"},
                                    {"PAR1\x15"sv, "a Parquet file"},
                                    {"Obj\x01"sv, "an Avro file"},
                                    {"BZh91AY"sv, "compressed with bzip2"},
                                    {"\xFD"
                                     "7zXZ"sv,
                                     "compressed with xz"},
                                    {"\xFF\xFE\0\0"sv, "text in UTF-32"},
                                    {"\0\0\xFE\xFF"sv, "text in UTF-32"}}) {
    if (start.starts_with(magic)) {
      throw FileError(
          "it is {}, where UTF-8, UTF-16 or Windows-1252 text was expected, plain or in gzip or "
          "zstd",
          what);
    }
  }
}

}  // namespace

TextStream::TextStream(const Landing& landing, const InputFile& file,
                       std::optional<Encoding> encoding)
    : bytes_(landing, file), encoding_(encoding) {}

bool TextStream::Append(std::string& output, size_t size) {
  const size_t start = output.size();
  const bool has_more = bytes_.Append(output, size);
  const bool is_last = output.size() - start < size;
  if (!std::exchange(has_begun_, true)) {
    Begin(output, start);
  }
  const std::string_view fresh = std::string_view(output).substr(start);
  encoding_ = encoding_ ? encoding_ : Guess(fresh, is_last);
  if (encoding_ == Encoding::kWindows1252) {
    output.replace(start, std::string::npos, FromWindows1252(fresh));
  } else if (encoding_ == Encoding::kUtf16Le || encoding_ == Encoding::kUtf16Be) {
    DecodeUtf16(output, start, is_last);
  }
  if (!ends_lines_with_cr_) {
    ends_lines_with_cr_ = output.find('\n', start) == std::string::npos &&
                          output.find('\r', start) < output.size() - 1;
  }
  if (*ends_lines_with_cr_) {
    std::replace(output.begin() + static_cast<ptrdiff_t>(start), output.end(), '\r', '\n');
  }
  return has_more;
}

void TextStream::Begin(std::string& output, size_t start) {
  const std::string_view first = std::string_view(output).substr(start);
  RefuseBinary(first);
  for (const auto& [mark, encoding] : {std::pair("\xEF\xBB\xBF"sv, Encoding::kUtf8),
                                       {"\xFF\xFE"sv, Encoding::kUtf16Le},
                                       {"\xFE\xFF"sv, Encoding::kUtf16Be}}) {
    if (first.starts_with(mark)) {
      output.erase(start, mark.size());
      encoding_ = encoding;
      return;
    }
  }
  if (!encoding_ && first.size() >= 4 && (first[0] == '\0') != (first[1] == '\0') &&
      (first[0] == '\0') == (first[2] == '\0') && (first[1] == '\0') == (first[3] == '\0')) {
    encoding_ = first[0] == '\0' ? Encoding::kUtf16Be : Encoding::kUtf16Le;
  }
}

void TextStream::DecodeUtf16(std::string& output, size_t start, bool is_last) {
  undecoded_.append(output, start);
  output.resize(start);
  const size_t high = encoding_ == Encoding::kUtf16Le ? 1 : 0;
  const auto unit = [&](size_t at) {
    return (static_cast<uint32_t>(static_cast<unsigned char>(undecoded_[at + high])) << 8U) |
           static_cast<unsigned char>(undecoded_[at + 1 - high]);
  };
  size_t at = 0;
  for (; at + (is_last ? 2 : 4) <= undecoded_.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >> 10U == 0x36 && at + 4 <= undecoded_.size() && unit(at + 2) >> 10U == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
    }
    // Half of a pair becomes invalid UTF-8, and so a bad record.
    AppendUtf8(output, code);
  }
  undecoded_.erase(0, at);
  if (is_last && !undecoded_.empty()) {
    throw FileError(
        "it ends in the middle of a UTF-16 character, so it may still be being written");
  }
}

}  // namespace silt::sources::files
