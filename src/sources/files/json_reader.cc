// Finds the records of a JSON file: its lines, the elements of its array, or its indented objects.

#include <algorithm>

#include "base/strings.h"
#include "sources/files/json_wrapper.h"
#include "sources/files/record_reader.h"

namespace silt::sources::files {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kBlanks = " \t\r\n";

// Past the quote that closes the string at `start`. A line break ends it too, so that one stray
// quote does not swallow what follows.
size_t SkipString(std::string_view text, size_t start) {
  for (size_t at = start + 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == '"' || text[at] == '\n') {
      return at + 1;
    }
  }
  return kNone;
}

// Past the value at `start`, going by brackets alone.
size_t SkipValue(std::string_view text, size_t start) {
  if (text[start] != '{' && text[start] != '[') {
    return text[start] == '"' ? SkipString(text, start) : text.find_first_of(",]\n", start + 1);
  }
  int64_t depth = 0;
  for (size_t at = start; at < text.size();) {
    const char c = text[at];
    at = c == '"' ? SkipString(text, at) : at + 1;
    if (c == '{' || c == '[') {
      ++depth;
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return at;
    }
  }
  return kNone;
}

// Whether the object at `start` can be a part of the value that is open before it. If not, the line
// above was a record that is cut short.
bool GoesOnAt(std::string_view text, size_t start) {
  const char before = text[text.find_last_not_of(kBlanks, start - 1)];
  const size_t end = SkipValue(text, start);
  const size_t after = text.find_first_not_of(kBlanks, end);
  return (before == ',' || before == '[' || before == ':') &&
         (end == kNone || (after != kNone && text[after] != '{'));
}

class JsonReader final : public TextReader {
 public:
  using TextReader::TextReader;

  std::unique_ptr<RecordParser> NewParser(RowBuilder& builder) const override {
    return context().file.format == Format::kXml ? records::MakeJsonParser(builder, true)
                                                 : records::MakeParser(builder);
  }

  bool Next(Block& block) override {
    auto slice = slicer_ ? slicer_->Next() : std::nullopt;
    if (!slice) {
      return TextReader::Next(block);
    }
    block = {std::move(*slice)};
    block.records = {{0, static_cast<uint32_t>(block.text.size()), wrapper_line_}};
    records::Pad(block.text);
    return true;
  }

 private:
  // Lines are preferred, since a broken one spoils no other.
  size_t Begin(std::string_view text, bool /*is_all*/) override {
    const size_t first = text.find_first_not_of(kBlanks);
    if (first == kNone || (text[first] != '{' && text[first] != '[')) {
      return 0;
    }
    const size_t line_end = std::min(text.find('\n', first), text.size());
    const size_t value_end = SkipValue(text.substr(0, line_end), first);
    const size_t next = text.find_first_not_of(kBlanks, value_end == kNone ? line_end : value_end);
    if (text[first] == '[') {
      is_by_line_ = value_end != kNone && next != kNone && text[next] == '{';
    } else if (value_end == kNone) {
      is_by_line_ =
          next == kNone || (text[next] == '{' && text[next - 1] == '\n' && !GoesOnAt(text, next));
    } else {
      is_by_line_ = next >= line_end || (text[next] != '{' && text[next] != ',');
    }
    return 0;
  }

  size_t Cut(std::string_view text, size_t start, bool is_last,
             std::vector<Record>& records) override {
    if (is_by_line_) {
      return TextReader::Cut(text, start, is_last, records);
    }
    while (start < text.size()) {
      const char c = text[start];
      if (IsSpace(c) || c == ',' || c == (is_in_array_ ? ']' : '[')) {
        CountLines(c == '\n' ? 1 : 0);
        is_in_array_ = c == '[' || (is_in_array_ && c != ']');
        ++start;
        continue;
      }
      const size_t end = std::min(SkipValue(text, start), is_last ? text.size() : kNone);
      if (end == kNone || end - start > kMostRecordBytes) {
        return start;
      }
      AddRecord(text, start, end, std::ranges::count(text.substr(start, end - start), '\n'),
                records);
      start = end;
    }
    if (is_last && is_in_array_) {
      throw FileError("its array is still not closed, so it may still be being written")
          .AtLine(lines() + 1);
    }
    CountLines(is_last && !text.ends_with('\n') ? 1 : 0);
    return start;
  }

  bool can_resume() const override { return is_by_line_ && !slicer_; }

  bool TakeLongRecord(std::string& text, TextStream& stream) override {
    constexpr size_t kPieceBytes = 1 << 19;
    const size_t start = std::min(text.find_first_not_of(kBlanks), text.size());
    const int64_t position = stream.position() - static_cast<int64_t>(text.size() - start);
    if (text[start] != '{' || context().options.envelope) {
      return false;
    }
    WrapperScanner scanner;
    size_t used = start + scanner.Feed(std::string_view(text).substr(start));
    if (scanner.has_failed() || (scanner.is_done() && used <= kMostRecordBytes)) {
      return false;
    }
    while (!scanner.is_done() && !scanner.has_failed()) {
      text.clear();
      if (!stream.Append(text, kPieceBytes)) {
        throw FileError("its object is still not closed, so it may still be being written")
            .AtLine(lines() + 1);
      }
      used = scanner.Feed(text);
    }
    if (scanner.has_failed()) {
      throw FileError("a record in its object is broken, or longer than the limit of 16 MiB")
          .AtLine(lines() + 1 + scanner.line_breaks());
    }
    text.erase(0, used);
    if (!slicer_) {
      slicer_.emplace(context().landing, context().file, context().options);
    }
    slicer_->Begin(position, scanner.frame());
    wrapper_line_ = lines() + 1;
    CountLines(scanner.line_breaks());
    // What follows on its last line would otherwise not be counted.
    if (is_by_line_ && text.empty()) {
      text = " ";
    }
    return true;
  }

  bool can_skip_record() const override { return is_by_line_; }

  void VisitValues(std::string_view record, const Conventions::Visitor& visit) const override {
    for (size_t start = record.find('"'); start != kNone;) {
      const size_t end = SkipString(record, start);
      if (end == kNone) {
        return;
      }
      visit(ReplaceAll(record.substr(start + 1, end - start - 2), "\\/", "/"));
      start = record.find('"', end);
    }
  }

  bool is_by_line_ = true;
  bool is_in_array_ = false;
  std::optional<WrapperSlicer> slicer_;
  int64_t wrapper_line_ = 0;
};

}  // namespace

std::unique_ptr<RecordReader> OpenJson(const ReadContext& context) {
  return std::make_unique<JsonReader>(context);
}

}  // namespace silt::sources::files
