#include "sources/files/xml_rows.h"

#include "base/strings.h"
#include "sources/files/text_stream.h"
#include "sources/files/xml_parser.h"
#include "sources/records/parser.h"

namespace silt::sources::files {
namespace {

using Layout = XmlRows::Layout;

Layout LayoutOf(const schema::DataType& type) {
  if (type.id == schema::TypeId::kArray) {
    Layout layout = LayoutOf(type.children[0].type);
    layout.is_list = true;
    return layout;
  }
  Layout layout{.is_object = type.IsNested()};
  for (const schema::Field& field : type.children) {
    layout.children[Lower(field.name)] = LayoutOf(field.type);
  }
  return layout;
}

// A declaration that can be read as ASCII is not in UTF-16, whatever it says.
std::optional<std::string> DeclaredEncoding(const Landing& landing, const InputFile& file) {
  std::string start;
  ByteStream(landing, file).Append(start, 256);
  start = start.starts_with("<?xml") ? start.substr(0, start.find("?>")) : "";
  const size_t quote = start.find_first_of("\"'", start.find("encoding"));
  if (quote == std::string::npos) {
    return std::nullopt;
  }
  const std::string name = start.substr(quote + 1, start.find(start[quote], quote + 1) - quote - 1);
  return Lower(name).starts_with("utf-") ? std::nullopt : std::optional(name);
}

class RowCollector final : public XmlParser {
 public:
  RowCollector(std::string_view row_tag, Layout& layout, ScratchFile* json)
      : XmlParser("UTF-8"),
        row_tag_(row_tag.substr(row_tag.find(':') + 1)),
        layout_(layout),
        json_(json) {}

  // A document with nothing but its root is an empty delivery.
  void CheckRows() const {
    if (!has_rows_ && others_.size() > 1) {
      throw FileError("it has no element <{}>. Set row_tag to one of those that it has: {}",
                      row_tag_, Join(others_, ", "));
    }
  }

 private:
  struct Field {
    std::string name;
    const Layout* layout = nullptr;  // Null for an attribute.
    std::vector<std::string> values;
  };
  struct Element {
    Layout* layout = nullptr;
    std::string text;
    std::vector<Field> fields;
  };

  void Open(std::string_view name, const Attributes& attributes) override {
    constexpr size_t kMostShown = 10;
    if (open_.empty() && name != row_tag_) {
      if (others_.size() < kMostShown && std::ranges::count(others_, name) == 0) {
        others_.emplace_back(name);
      }
      return;
    }
    if (open_.empty()) {
      row_line_ = line();
      row_bytes_ = 0;
    } else {
      open_.back().layout->is_object = true;
    }
    Count(name.size());
    Layout& layout = open_.empty() ? layout_ : open_.back().layout->children[Lower(name)];
    layout.is_object = layout.is_object || !attributes.empty();
    Element& element = open_.emplace_back(&layout);
    for (const auto& [key, value] : attributes) {
      Count(key.size() + value.size());
      Add(element, "_" + std::string(key), nullptr, ToText(value));
    }
  }

  void Text(std::string_view text) override {
    if (!open_.empty()) {
      Count(text.size());
      open_.back().text += text;
    }
  }

  void Close(std::string_view name) override {
    if (open_.empty()) {
      return;
    }
    Element element = std::move(open_.back());
    open_.pop_back();
    std::string value = json_ != nullptr ? JsonOf(element) : "";
    if (!open_.empty()) {
      const size_t count = Add(open_.back(), name, element.layout, std::move(value));
      element.layout->is_list = element.layout->is_list || count > 1;
      return;
    }
    has_rows_ = true;
    if (json_ != nullptr) {
      // Blank lines keep each row on the line that it had, for messages.
      const int64_t gap = std::max<int64_t>(0, row_line_ - 1 - lines_);
      json_->Append(std::string(gap, '\n') + value + "\n");
      lines_ += gap + 1;
    }
  }

  void Count(size_t bytes) {
    row_bytes_ += bytes;
    if (row_bytes_ > records::kMostRecordBytes || open_.size() > records::kMostNesting) {
      throw FileError(
          "a <{}> is past the limit of 16 MiB, or of {} levels. Set row_tag to the "
          "element of one row",
          row_tag_, records::kMostNesting)
          .AtLine(row_line_);
    }
  }

  // Returns how many values the field now has.
  static size_t Add(Element& element, std::string_view name, const Layout* layout,
                    std::string value) {
    const auto found = std::ranges::find(element.fields, name, &Field::name);
    Field& field = found != element.fields.end()
                       ? *found
                       : element.fields.emplace_back(std::string(name), layout);
    field.values.push_back(std::move(value));
    return field.values.size();
  }

  static std::string JsonOf(const Element& element) {
    const std::string_view text = Trim(element.text);
    if (!element.layout->is_object) {
      return text.empty() ? "null" : ToText(text);
    }
    std::vector<std::string> members;
    for (const Field& field : element.fields) {
      const bool is_list =
          field.values.size() > 1 || (field.layout != nullptr && field.layout->is_list);
      members.push_back(ToText(field.name) + ":" +
                        (is_list ? "[" + Join(field.values, ",") + "]" : field.values[0]));
    }
    if (!text.empty()) {
      members.push_back("\"_VALUE\":" + ToText(text));
    }
    return "{" + Join(members, ",") + "}";
  }

  std::string_view row_tag_;
  Layout& layout_;
  ScratchFile* json_;  // Null while surveying.
  std::vector<Element> open_;
  std::vector<std::string> others_;  // Some names of the elements outside the rows.
  bool has_rows_ = false;
  int64_t row_line_ = 0;
  size_t row_bytes_ = 0;
  int64_t lines_ = 0;
};

}  // namespace

XmlRows::XmlRows(const Landing& landing, const Options& options,
                 const schema::Schema& known_columns)
    : landing_(landing),
      options_(options),
      layout_(LayoutOf(schema::DataType::Struct(known_columns))) {}

void XmlRows::Survey(const InputFile& file) {
  Read(file, nullptr);
}

void XmlRows::Convert(const InputFile& file, ScratchFile& json) {
  json.Append(kByteOrderMark);
  Read(file, &json);
  json.Close();
}

void XmlRows::Read(const InputFile& file, ScratchFile* json) {
  constexpr size_t kPieceBytes = 1 << 18;
  if (!options_.row_tag) {
    throw FileError("it is XML. Set row_tag to the name of the element that makes a row");
  }
  TextStream stream(landing_, file,
                    options_.encoding ? options_.encoding : DeclaredEncoding(landing_, file));
  RowCollector rows(*options_.row_tag, layout_, json);
  for (std::string text; stream.Append(text, kPieceBytes); text.clear()) {
    if (!text.empty()) {
      rows.Feed(text);
    }
  }
  rows.Feed("");
  rows.CheckRows();
}

}  // namespace silt::sources::files
