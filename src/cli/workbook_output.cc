#include "cli/workbook_output.h"

#include "base/clock.h"
#include "base/strings.h"
#include "base/units.h"
#include "sources/files/archive.h"

namespace silt::cli {
namespace {

constexpr const char* kMainSpace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
constexpr const char* kLinkSpace =
    "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
constexpr const char* kPackageSpace = "http://schemas.openxmlformats.org/package/2006";

// The places of these in the styles below.
constexpr int kDateStyle = 1;
constexpr int kTimeStyle = 2;
constexpr int kTextStyle = 3;
constexpr const char* kStyles =
    R"(<numFmts><numFmt numFmtId="164" formatCode="yyyy\-mm\-dd"/>)"
    R"(<numFmt numFmtId="165" formatCode="yyyy\-mm\-dd\ hh:mm:ss"/></numFmts>)"
    R"(<fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>)"
    R"(<fills><fill><patternFill patternType="none"/></fill>)"
    R"(<fill><patternFill patternType="gray125"/></fill></fills><borders><border/></borders>)"
    R"(<cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/><xf numFmtId="164" applyNumberFormat="1"/>)"
    R"(<xf numFmtId="165" applyNumberFormat="1"/><xf numFmtId="49" applyNumberFormat="1"/></cellXfs>)"
    R"(<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>)";

std::string Links(const std::vector<std::pair<const char*, const char*>>& links) {
  std::string xml;
  for (const auto& [type, target] : links) {
    xml += fmt::format(R"(<Relationship Id="{1}" Type="{0}/{1}" Target="{2}"/>)", kLinkSpace, type,
                       target);
  }
  return fmt::format(R"(<Relationships xmlns="{}/relationships">{}</Relationships>)", kPackageSpace,
                     xml);
}

std::string ContentTypes() {
  std::string xml =
      R"(<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>)";
  for (const auto& [part, type] :
       {std::pair("workbook", "sheet.main"), {"sheet", "worksheet"}, {"styles", "styles"}}) {
    xml += fmt::format(R"(<Override PartName="/xl/{}.xml" ContentType="application/)"
                       R"(vnd.openxmlformats-officedocument.spreadsheetml.{}+xml"/>)",
                       part, type);
  }
  return fmt::format(R"(<Types xmlns="{}/content-types">{}</Types>)", kPackageSpace, xml);
}

// What XML cannot hold is written as in _x0007_, and so is the start of text that looks like that.
std::string CellEscaped(std::string_view text) {
  std::string xml;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const std::string_view next = text.substr(at, 7);
    if (byte == '&' || byte == '<' || byte == '>' || byte == '\r') {
      xml += fmt::format("&#{};", byte);
    } else if ((byte < ' ' && byte != '\n' && byte != '\t') ||
               (next.size() == 7 && next.starts_with("_x") && next.ends_with('_'))) {
      xml += fmt::format("_x{:04X}_", byte);
    } else if (next.starts_with("\uFFFE") || next.starts_with("\uFFFF")) {
      xml += next[2] == '\xBF' ? "_xFFFF_" : "_xFFFE_";
      at += 2;
    } else {
      xml += text[at];
    }
  }
  return xml;
}

std::string ColumnLetters(size_t index) {
  return (index < 26 ? "" : ColumnLetters((index / 26) - 1)) +
         static_cast<char>('A' + (index % 26));
}

size_t SignificantDigits(std::string_view number) {
  const size_t first = number.find_first_of("123456789");
  return first == std::string_view::npos
             ? 0
             : std::ranges::count_if(
                   number.substr(first, number.find_last_of("123456789") + 1 - first), IsDigit);
}

class SheetWriter final : public engine::ResultSink {
 public:
  SheetWriter(sources::files::ZipWriter& zip, schema::Schema schema)
      : zip_(zip), schema_(std::move(schema)) {}

  int64_t rows() const { return row_ - 1; }
  bool wants_json() const override { return true; }

  void Begin(const std::vector<engine::ResultColumn>& columns) override {
    CheckLimit(columns.size(), 16'384, "columns");
    xml_ = fmt::format(R"(<worksheet xmlns="{}"><sheetData><row r="{}">)", kMainSpace, ++row_);
    for (size_t i = 0; i < columns.size(); ++i) {
      AddText(i, columns[i].name);
    }
    xml_ += "</row>";
  }

  void Add(const std::vector<std::optional<std::string_view>>& row) override {
    CheckLimit(row_, 1'048'575, "rows");
    xml_ += fmt::format(R"(<row r="{}">)", ++row_);
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i]) {
        AddCell(i, *row[i]);
      }
    }
    zip_.Append(std::exchange(xml_, "") + "</row>");
  }

  void End() override { zip_.Append(xml_ + "</sheetData></worksheet>"); }

 private:
  static void CheckLimit(size_t count, int64_t limit, const char* what) {
    if (std::cmp_greater(count, limit)) {
      throw Error("Excel holds at most {} {}. Write to a .csv or .parquet file instead.",
                  FormatCount(limit), what);
    }
  }

  void AddCell(size_t column, std::string_view text) {
    constexpr size_t kDigitsOfExcel = 15;
    constexpr double kDayOf1970 = 25'569;
    constexpr double kFirstSoundDay = 61;
    const schema::DataType& type = schema_[column].type;
    const bool is_date = type.id == schema::TypeId::kDate;
    const auto time = is_date || type.IsTimestamp() ? ParseIsoTime(text) : std::nullopt;
    const double day = time ? kDayOf1970 + (static_cast<double>(time->micros) / kMicrosPerDay) : 0;
    const auto add = [&](const std::string& attribute, const auto& value) {
      xml_ += fmt::format(R"(<c r="{}{}"{}><v>{}</v></c>)", ColumnLetters(column), row_, attribute,
                          value);
    };
    if (type.id == schema::TypeId::kBoolean) {
      add(R"( t="b")", text == "true" ? 1 : 0);
    } else if (type.IsNumber() && IsDigit(text.back()) &&
               (type.IsFloating() || SignificantDigits(text) <= kDigitsOfExcel)) {
      add("", text);
    } else if (day >= kFirstSoundDay) {
      add(fmt::format(R"( s="{}")", is_date ? kDateStyle : kTimeStyle), day);
    } else {
      AddText(column, text);
    }
  }

  void AddText(size_t column, std::string_view text) {
    constexpr int64_t kMostCharacters = 32'767;
    if (Utf8Prefix(text, kMostCharacters) != text) {
      CheckLimit(text.size(), kMostCharacters, "characters in a cell");
    }
    xml_ += fmt::format(
        R"(<c r="{}{}" s="{}" t="inlineStr"><is><t xml:space="preserve">{}</t></is></c>)",
        ColumnLetters(column), row_, kTextStyle, CellEscaped(text));
  }

  sources::files::ZipWriter& zip_;
  schema::Schema schema_;
  std::string xml_;
  int64_t row_ = 0;
};

}  // namespace

int64_t WriteWorkbook(engine::Session& session, const std::string& query, const std::string& path) {
  sources::files::ZipWriter zip;
  const auto begin = [&](const char* part, const std::string& xml) {
    zip.BeginMember(part);
    zip.Append(R"(<?xml version="1.0" encoding="UTF-8" standalone="yes"?>)" + xml);
  };
  begin("[Content_Types].xml", ContentTypes());
  begin("_rels/.rels", Links({{"officeDocument", "xl/workbook.xml"}}));
  begin("xl/_rels/workbook.xml.rels",
        Links({{"worksheet", "sheet.xml"}, {"styles", "styles.xml"}}));
  begin("xl/workbook.xml",
        fmt::format(R"(<workbook xmlns="{}" xmlns:r="{}"><sheets><sheet name="Sheet1" sheetId="1" )"
                    R"(r:id="worksheet"/></sheets></workbook>)",
                    kMainSpace, kLinkSpace));
  begin("xl/styles.xml",
        fmt::format(R"(<styleSheet xmlns="{}">{}</styleSheet>)", kMainSpace, kStyles));
  begin("xl/sheet.xml", "");
  SheetWriter sheet(zip, session.Describe(query));
  session.Stream(query, sheet);
  session.storage().Replace(path, zip.Finish());
  return sheet.rows();
}

}  // namespace silt::cli
