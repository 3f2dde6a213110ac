#include "sources/databases/lines.h"

#include "base/strings.h"
#include "project/table_set.h"

namespace silt::sources::databases {

bool Exclusions::Has(std::string_view column) const {
  return std::ranges::any_of(patterns_, [&](const std::string& pattern) {
    std::vector<std::string> name = table_;
    name.emplace_back(column);
    return project::MatchesName(pattern, name);
  });
}

std::vector<size_t> Exclusions::Among(const Columns& columns) const {
  std::vector<size_t> places;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (Has(columns[i].name)) {
      places.push_back(i);
    }
  }
  return places;
}

const Column* FindColumn(const Columns& columns, std::string_view name) {
  auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end()) {
    found = std::ranges::find_if(columns,
                                 [&](const Column& c) { return EqualsIgnoreCase(c.name, name); });
  }
  return found == columns.end() ? nullptr : &*found;
}

std::vector<std::string> NamesOf(const Columns& columns) {
  std::vector<std::string> names;
  std::ranges::transform(columns, std::back_inserter(names), &Column::name);
  return names;
}

Columns ReadOnes(Columns columns) {
  std::erase_if(columns, [](const Column& column) { return !column.is_read; });
  return columns;
}

void AddField(std::string& line, std::string_view text) {
  size_t copied = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\' || c == '\t' || c == '\n') {
      line.append(text.substr(copied, i - copied))
          .append(c == '\\' ? "\\\\" : (c == '\t' ? "\\t" : "\\n"));
      copied = i + 1;
    }
  }
  line.append(text.substr(copied)).push_back('\t');
}

void AddNull(std::string& line) {
  line.append(kNullField).push_back('\t');
}

void AddBinary(std::string& line, std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  line += "\\\\x";
  for (const unsigned char byte : bytes) {
    line.push_back(kDigits[byte >> 4U]);
    line.push_back(kDigits[byte & 15U]);
  }
  line.push_back('\t');
}

void EndLine(std::string& line) {
  line.back() = '\n';
}

void BlankFields(std::string& line, const std::vector<size_t>& places) {
  size_t start = 0;
  size_t field = 0;
  for (const size_t place : places) {
    for (; field < place; ++field) {
      start = line.find('\t', start) + 1;
    }
    line.replace(start, line.find('\t', start) - start, kNullField);
  }
}

void SplitFields(std::string_view line, std::vector<std::string_view>& fields) {
  fields.clear();
  for (size_t tab = line.find('\t'); tab != std::string_view::npos; tab = line.find('\t')) {
    fields.push_back(line.substr(0, tab));
    line.remove_prefix(tab + 1);
  }
  fields.push_back(line);
}

std::string_view Unescape(std::string_view field, std::string& buffer) {
  if (field.find('\\') == std::string_view::npos) {
    return field;
  }
  constexpr std::string_view kLetters = "bfnrtv";
  constexpr std::string_view kMeanings = "\b\f\n\r\t\v";
  buffer.clear();
  for (size_t i = 0; i < field.size(); ++i) {
    const bool is_escape = field[i] == '\\' && i + 1 < field.size();
    i += is_escape ? 1 : 0;
    const size_t letter = is_escape ? kLetters.find(field[i]) : std::string_view::npos;
    buffer.push_back(letter == std::string_view::npos ? field[i] : kMeanings[letter]);
  }
  return buffer;
}

}  // namespace silt::sources::databases
