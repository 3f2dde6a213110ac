// Finds the records of a JSON file: its lines, the elements of its array, or its indented objects.

#include <algorithm>

#include "base/strings.h"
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

class JsonReader final : public TextReader {
 public:
  using TextReader::TextReader;

  std::unique_ptr<RecordParser> NewParser(RowBuilder& builder) const override {
    return records::MakeParser(builder);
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
      is_by_line_ = next == kNone || (text[next] == '{' && text[next - 1] == '\n');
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
      if (end == kNone) {
        break;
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
};

}  // namespace

std::unique_ptr<RecordReader> OpenJson(const ReadContext& context) {
  return std::make_unique<JsonReader>(context);
}

}  // namespace silt::sources::files
