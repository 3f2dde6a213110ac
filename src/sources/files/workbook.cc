// SpreadsheetML, as ECMA-376 describes it: parts of XML in a zip archive.

#include "sources/files/workbook.h"

#include <charconv>

#include "base/strings.h"
#include "sources/files/cell_format.h"
#include "sources/files/text_stream.h"
#include "sources/files/xml_parser.h"
#include "storage/path.h"

namespace silt::sources::files {
namespace {

using Attributes = XmlParser::Attributes;

// Characters that XML cannot hold are written as in _x000D_.
std::string Unescaped(std::string text) {
  for (size_t at = text.find("_x"); at < text.size() && at + 7 <= text.size();
       at = text.find("_x", at + 1)) {
    unsigned code = 0;
    const char* const end = &text[at + 6];
    if (*end == '_' && std::from_chars(&text[at + 2], end, code, 16).ptr == end && code < 0x80) {
      text.replace(at, 7, 1, static_cast<char>(code));
    }
  }
  return text;
}

// For the small parts, which say all in attributes.
class TagVisitor final : public XmlParser {
 public:
  using Getter = std::function<std::string(std::string_view attribute)>;
  using Visit = std::function<void(std::string_view name, const Getter& get)>;

  explicit TagVisitor(Visit visit) : visit_(std::move(visit)) {}

 private:
  void Open(std::string_view name, const Attributes& attributes) override {
    visit_(name, [&](std::string_view key) { return std::string(ValueOf(attributes, key)); });
  }

  Visit visit_;
};

// Gathers the text of a cell or a shared string, without the phonetic guides beside it.
class TextGatherer : public XmlParser {
 protected:
  void Open(std::string_view name, const Attributes& /*attributes*/) override {
    is_phonetic_ = is_phonetic_ || name == "rPh";
    is_gathering_ = (name == "t" || name == "v") && !is_phonetic_;
  }
  void Close(std::string_view name) override {
    is_phonetic_ = is_phonetic_ && name != "rPh";
    is_gathering_ = false;
  }
  void Text(std::string_view text) override { text_ += is_gathering_ ? text : ""; }
  std::string TakeText() { return Unescaped(std::exchange(text_, "")); }

 private:
  bool is_phonetic_ = false;
  bool is_gathering_ = false;
  std::string text_;
};

class SharedStrings final : public TextGatherer {
 public:
  std::vector<std::string> all;

 private:
  void Close(std::string_view name) override {
    TextGatherer::Close(name);
    if (name == "si") {
      all.push_back(TakeText());
    }
  }
};

struct CellContext {
  std::vector<std::string> strings;
  std::vector<CellFormat> styles;
  bool counts_from_1904 = false;
  bool has_decimal_comma = false;
};

class SheetConverter final : public TextGatherer {
 public:
  SheetConverter(const CellContext& context, Allowance& allowance, ScratchFile& csv)
      : context_(context), allowance_(allowance), csv_(csv) {}

  size_t width() const { return width_; }

 private:
  static constexpr int64_t kMostColumns = 16'384;
  static constexpr int64_t kMostRows = 1'048'576;

  void Open(std::string_view name, const Attributes& attributes) override {
    TextGatherer::Open(name, attributes);
    if (name == "row") {
      const int64_t next = ParseInteger(ValueOf(attributes, "r")).value_or(row_ + 1);
      CheckPlace(next > row_ && next <= kMostRows);
      line_.assign(next - row_ - 1, '\n');
      row_ = next;
      column_ = written_ = 0;
    } else if (name == "c") {
      int64_t next = 0;
      for (const char letter : ValueOf(attributes, "r").substr(0, 4)) {
        next = IsLetter(letter) ? (next * 26) + (letter % 32) : next;
      }
      CheckPlace(next == 0 ? column_ < kMostColumns : next > column_ && next <= kMostColumns);
      column_ = next == 0 ? column_ + 1 : next;
      type_ = ValueOf(attributes, "t");
      style_ = ParseInteger(ValueOf(attributes, "s")).value_or(0);
      has_formula_ = false;
    }
    has_formula_ = has_formula_ || name == "f";
  }

  void Close(std::string_view name) override {
    TextGatherer::Close(name);
    if (name == "row") {
      allowance_.Spend(line_.size());
      csv_.Append(line_ + "\n");
    }
    const std::string value = name == "c" ? CellText(TakeText()) : "";
    if (value.empty()) {
      return;
    }
    line_.append(column_ - std::max<int64_t>(written_, 1), ',');
    const bool is_plain = value.find_first_of(",\"\r\n") == std::string::npos;
    line_ += is_plain ? value : '"' + ReplaceAll(value, "\"", "\"\"") + '"';
    written_ = column_;
    width_ = std::max<size_t>(width_, column_);
  }

  void CheckPlace(bool is_valid) const {
    if (!is_valid) {
      throw FileError("its cells are out of order, so it is damaged").AtLine(row_);
    }
  }

  std::string CellText(std::string stored) const {
    if (stored.empty() && has_formula_ && type_ != "str") {
      throw FileError(
          "the formula in column {} has never been computed. Open the workbook in a "
          "spreadsheet program, and save it",
          column_)
          .AtLine(row_);
    }
    if (stored.empty() || (type_ != "s" && type_ != "b" && type_ != "n" && !type_.empty())) {
      return stored;
    }
    if (type_ == "s") {
      const auto index = static_cast<size_t>(ParseInteger(stored).value_or(-1));
      CheckPlace(index < context_.strings.size());
      return context_.strings[index];
    }
    if (type_ == "b") {
      return stored == "0" ? "false" : "true";
    }
    const CellFormat format =
        style_ < context_.styles.size() ? context_.styles[style_] : CellFormat();
    const std::string text = format.Spell(stored, context_.counts_from_1904);
    return context_.has_decimal_comma && !format.has_date && !format.has_time
               ? ReplaceAll(text, ".", ",")
               : text;
  }

  const CellContext& context_;
  Allowance& allowance_;
  ScratchFile& csv_;
  std::string line_;
  int64_t row_ = 0;
  int64_t column_ = 0;
  int64_t written_ = 0;  // The last column of the row that had a value.
  size_t width_ = 0;
  std::string type_;
  size_t style_ = 0;
  bool has_formula_ = false;
};

class Workbook {
 public:
  struct Sheet {
    std::string name;
    std::string part;
    bool is_hidden = false;
  };

  Workbook(const storage::ReadableFile& bytes, Allowance& allowance)
      : bytes_(bytes), allowance_(allowance) {
    const std::string main = Linked("", "officeDocument").begin()->second;
    const auto sheet_parts = Linked(main, "worksheet");
    Visit(main, [&](std::string_view name, const TagVisitor::Getter& get) {
      if (name == "workbookPr") {
        context.counts_from_1904 |= get("date1904") == "1" || get("date1904") == "true";
      } else if (name == "sheet" && sheet_parts.contains(get("id"))) {
        sheets.push_back({get("name"), sheet_parts.at(get("id")),
                          !get("state").empty() && get("state") != "visible"});
      }
    });
    for (const auto& [id, part] : Linked(main, "sharedStrings", false)) {
      SharedStrings strings;
      Parse(part, strings);
      context.strings = std::move(strings.all);
    }
    for (const auto& [id, part] : Linked(main, "styles", false)) {
      ReadStyles(part);
    }
  }

  void Parse(const std::string& part, XmlParser& parser) const {
    ArchiveReader archive = ArchiveReader::Of(bytes_);
    for (std::optional<std::string> path; !path || !EqualsIgnoreCase("/" + *path, part);) {
      path = archive.NextMember();
      if (!path) {
        throw FileError("it is no Excel workbook, or a damaged one: it lacks the part {}", part);
      }
      std::ranges::replace(*path, '\\', '/');
    }
    for (std::string text; archive.Append(text, 1 << 16); text.clear()) {
      allowance_.Spend(text.size());
      parser.Feed(text);
    }
    parser.Feed("");
  }

  std::vector<Sheet> sheets;
  CellContext context;

 private:
  void Visit(const std::string& part, TagVisitor::Visit visit) const {
    TagVisitor visitor(std::move(visit));
    Parse(part, visitor);
  }

  // The parts of this type that `part` links to, by the id of the link.
  std::map<std::string, std::string> Linked(const std::string& part, const std::string& type,
                                            bool is_required = true) const {
    const std::string folder = part.substr(0, part.rfind('/'));
    std::map<std::string, std::string> parts;
    Visit(fmt::format("{}/_rels/{}.rels", folder, part.substr(part.rfind('/') + 1)),
          [&](std::string_view name, const TagVisitor::Getter& get) {
            if (name == "Relationship" && get("Type").ends_with("/" + type)) {
              parts[get("Id")] = storage::Resolve(folder + "/", get("Target"));
            }
          });
    if (parts.empty() && is_required) {
      throw FileError("it is no Excel workbook, or has no sheet with cells");
    }
    return parts;
  }

  void ReadStyles(const std::string& part) {
    std::map<int64_t, CellFormat> own;
    std::string_view list;
    Visit(part, [&](std::string_view name, const TagVisitor::Getter& get) {
      const int64_t id = ParseInteger(get("numFmtId")).value_or(0);
      if (name == "numFmt") {
        own.emplace(id, CellFormat::Read(get("formatCode")));
      } else if (name.ends_with("Xfs")) {
        list = name == "cellXfs" ? "cells" : "named styles";
      } else if (name == "xf" && list == "cells") {
        context.styles.push_back(own.contains(id) ? own.at(id) : CellFormat::BuiltIn(id));
      }
    });
  }

  const storage::ReadableFile& bytes_;
  Allowance& allowance_;
};

// The one that the option names, or else all that are not hidden.
std::vector<Workbook::Sheet> Chosen(std::vector<Workbook::Sheet> sheets,
                                    const std::optional<std::string>& wanted) {
  if (!wanted) {
    std::erase_if(sheets, std::mem_fn(&Workbook::Sheet::is_hidden));
    return sheets;
  }
  std::vector<std::string> names;
  for (const Workbook::Sheet& sheet : sheets) {
    if (EqualsIgnoreCase(Trim(sheet.name), Trim(*wanted))) {
      return {sheet};
    }
    names.push_back(sheet.name);
  }
  const int64_t number = ParseInteger(*wanted).value_or(0);
  if (number < 1 || number > std::ssize(sheets)) {
    throw FileError("it has no sheet {}. Set sheet to one of {}", *wanted, Join(names, ", "));
  }
  return {sheets[number - 1]};
}

}  // namespace

void ConvertWorkbook(engine::Session& session, const storage::ReadableFile& bytes,
                     const Options& options, Allowance& allowance, InputFile& file) {
  if (bytes.ReadString(0, std::min<int64_t>(4, bytes.info().size_bytes)) == "\xD0\xCF\x11\xE0") {
    throw FileError("it has a password, or Excel's old format. Save it as .xlsx without one");
  }
  Workbook workbook(bytes, allowance);
  workbook.context.has_decimal_comma = options.decimal_comma == true;
  std::optional<std::string> filled;
  for (const Workbook::Sheet& sheet : Chosen(workbook.sheets, options.sheet)) {
    const auto csv = std::make_shared<ScratchFile>(session);
    csv->Append(kByteOrderMark);
    SheetConverter converter(workbook.context, allowance, *csv);
    workbook.Parse(sheet.part, converter);
    csv->Close();
    if (converter.width() > 0 && filled) {
      throw FileError("it has several sheets with cells, such as {} and {}. Set sheet to one",
                      *filled, sheet.name);
    }
    if (!filled) {
      file.stand_in = csv;
      file.sheet_width = std::max<size_t>(converter.width(), 1);
      filled = converter.width() > 0 ? std::optional(sheet.name) : std::nullopt;
    }
  }
  if (file.sheet_width == 0) {
    throw FileError("all its sheets are hidden. Set sheet to one");
  }
}

}  // namespace silt::sources::files
