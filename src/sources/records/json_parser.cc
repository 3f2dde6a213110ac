// Hands the values of a JSON object to a RowBuilder. Numbers are taken as they are written, which
// simdjson's on-demand interface allows, so that none passes through a double on its way.

#include "base/strings.h"
#include "sources/records/checked_json.h"
#include "sources/records/parser.h"

namespace silt::sources::records {
namespace {

namespace ondemand = simdjson::ondemand;
using delta::TypeId;
using ondemand::json_type;

// The names that lead to a value, for _rescued_data. They are spelled out only when needed.
struct Trail {
  const Trail* parent = nullptr;
  std::string_view name;
  int64_t index = -1;  // For an element of an array.
  int depth = 0;

  std::vector<std::string> Path() const {
    std::vector<std::string> path =
        parent->parent != nullptr ? parent->Path() : std::vector<std::string>();
    path.push_back(index < 0 ? std::string(name) : std::to_string(index));
    return path;
  }
};

void CheckDepth(int depth) {
  if (depth > kMostNesting) {
    throw BadRecord("it is nested deeper than the limit of {} levels", kMostNesting);
  }
}

bool IsJsonNumber(std::string_view text) {
  size_t at = text.starts_with('-') ? 1 : 0;
  const auto skip_digits = [&] {
    const size_t start = at;
    while (at < text.size() && IsDigit(text[at])) {
      ++at;
    }
    return at > start;
  };
  bool is_valid = skip_digits();
  if (is_valid && at < text.size() && text[at] == '.') {
    ++at;
    is_valid = skip_digits();
  }
  if (is_valid && at < text.size() && (text[at] == 'e' || text[at] == 'E')) {
    at += text.substr(at + 1).starts_with('+') || text.substr(at + 1).starts_with('-') ? 2 : 1;
    is_valid = skip_digits();
  }
  return is_valid && at == text.size();
}

// Python writes NaN and Infinity, so they are taken too.
std::string_view LiteralOf(ondemand::value& value) {
  std::string_view text = value.raw_json_token();
  while (!text.empty() && IsSpace(text.back())) {
    text.remove_suffix(1);
  }
  if (!IsJsonNumber(text) && text != "true" && text != "false" && text != "null" && text != "NaN" &&
      text != "Infinity" && text != "-Infinity") [[unlikely]] {
    throw BadRecord("it is not valid JSON ({} is no value)", Excerpt(text));
  }
  return text;
}

// The value as valid JSON without spacing, so that a file's layout does not show in its rows.
void Minify(ondemand::value value, int depth, std::string& json) {
  CheckDepth(depth);
  const json_type type = Checked(value.type());
  const char* separator = "";
  if (type == json_type::object) {
    json += '{';
    for (auto entry : Checked(value.get_object())) {
      ondemand::field field = Checked(std::move(entry));
      json.append(std::exchange(separator, ","))
          .append(ToText(Checked(field.unescaped_key(false)))) += ':';
      Minify(field.value(), depth + 1, json);
    }
    json += '}';
  } else if (type == json_type::array) {
    json += '[';
    for (auto element : Checked(value.get_array())) {
      json += std::exchange(separator, ",");
      Minify(Checked(element), depth + 1, json);
    }
    json += ']';
  } else if (type == json_type::string) {
    json += ToText(Checked(value.get_string()));
  } else {
    const std::string_view literal = LiteralOf(value);
    const bool is_standard = !literal.ends_with("NaN") && !literal.ends_with("Infinity") &&
                             !(literal.size() > 1 && literal[0] == '0' && IsDigit(literal[1]));
    json += is_standard ? std::string(literal) : ToText(literal);
  }
}

std::string Minified(ondemand::value value, int depth) {
  std::string json;
  Minify(value, depth, json);
  return json;
}

class JsonParser final : public RecordParser {
 public:
  explicit JsonParser(RowBuilder& builder) : builder_(builder) {
    builder.SetValidator([this] {
      thread_local ondemand::parser checker;
      ondemand::document document = OpenJson(checker, record_);
      Minified(Checked(document.get_value()), 0);
      CheckEnd(document);
    });
  }

  bool Parse(std::string_view record) override {
    thread_local ondemand::parser parser;
    record_ = Trim(record);
    if (record_.empty()) {
      return false;
    }
    if (record_[0] != '{') {
      throw BadRecord("it is no JSON object");
    }
    ondemand::document document = OpenJson(parser, record_);
    TakeFields({&builder_.shape().root()}, Checked(document.get_object()), {});
    CheckEnd(document);
    return true;
  }

 private:
  static std::string_view KeyOf(ondemand::field& field) {
    const std::string_view written = field.escaped_key();
    return written.find('\\') == std::string_view::npos ? written
                                                        : Checked(field.unescaped_key(false));
  }

  void TakeFields(const Slot& parent, ondemand::object object, const Trail& trail) {
    const bool is_top = trail.depth == 0;
    const int64_t object_id = is_top ? builder_.record_object() : builder_.NextObject();
    size_t expected = 0;
    for (auto entry : object) {
      ondemand::field field = Checked(std::move(entry));
      const Trail here{.parent = &trail, .name = KeyOf(field), .depth = trail.depth + 1};
      // Fields mostly come in the same order as before.
      const auto& siblings = parent.column->children;
      const bool is_expected = expected < siblings.size() && !here.name.empty() &&
                               siblings[expected].spelling == here.name;
      const auto index = is_expected ? expected : builder_.FieldIndex(*parent.column, here.name);
      if (!index || !RowBuilder::Claim(parent.column->children[*index], object_id)) {
        if (const std::string json = Minified(field.value(), here.depth); json != "null") {
          builder_.Rescue(here.Path(), json, !index);
        }
        continue;
      }
      expected = *index + 1;
      Take(is_top ? builder_.TopSlot(*index) : ChildSlot(parent, *index, parent.row), field.value(),
           here);
    }
  }

  static Slot ChildSlot(const Slot& parent, size_t index, size_t row) {
    return {&parent.column->children[index],
            parent.writer != nullptr ? &parent.writer->child(index) : nullptr, row};
  }

  void Take(const Slot& slot, ondemand::value value, const Trail& trail) {
    const json_type type = Checked(value.type());
    if (type == json_type::string) {
      const std::string_view text = Checked(value.get_string());
      if (!builder_.PutString(slot, text)) {
        builder_.Rescue(trail.Path(), ToText(text));
      }
    } else if (type == json_type::object || type == json_type::array) {
      TakeNested(slot, value, type == json_type::object, trail);
    } else if (const std::string_view text = LiteralOf(value);
               text != "null" && !builder_.PutLiteral(slot, text)) {
      builder_.Rescue(trail.Path(), Minified(value, trail.depth));
    }
  }

  void TakeNested(Slot slot, ondemand::value value, bool is_object, const Trail& trail) {
    CheckDepth(trail.depth);
    builder_.Expect(*slot.column, is_object ? TypeId::kStruct : TypeId::kArray);
    const TypeId id = slot.column->type.id;
    if (is_object && id == TypeId::kStruct) {
      // A struct that has no fields yet is offered as NULL.
      if (slot.writer != nullptr && !slot.column->children.empty()) {
        slot.writer->SetPresent(slot.row);
      }
      TakeFields(slot, Checked(value.get_object()), trail);
    } else if (is_object && id == TypeId::kMap) {
      TakeEntries(slot, Checked(value.get_object()), trail);
    } else if (!is_object && id == TypeId::kArray) {
      TakeElements(slot, Checked(value.get_array()), trail);
    } else if (const std::string json = Minified(value, trail.depth);
               id != TypeId::kString || !builder_.PutString(slot, json)) {
      builder_.Rescue(trail.Path(), json);
    }
  }

  void TakeElements(const Slot& slot, ondemand::array array, const Trail& trail) {
    if (slot.writer != nullptr) {
      slot.writer->SetList(slot.row);
    }
    Trail here{.parent = &trail, .depth = trail.depth + 1};
    for (auto element : array) {
      ++here.index;
      const size_t row = slot.writer != nullptr ? slot.writer->AddElement(slot.row) : 0;
      Take(ChildSlot(slot, 0, row), Checked(element), here);
    }
  }

  void TakeEntries(const Slot& slot, ondemand::object object, const Trail& trail) {
    Slot entries = slot;
    if (slot.writer != nullptr) {
      slot.writer->SetList(slot.row);
      entries.writer = &slot.writer->child(0);
    }
    std::set<std::string_view> keys;
    for (auto entry : object) {
      ondemand::field field = Checked(std::move(entry));
      const Trail here{.parent = &trail, .name = KeyOf(field), .depth = trail.depth + 1};
      const Slot trial{slot.column->children.data()};
      const bool can_be_key = trial.column->type.id == TypeId::kString ||
                              (!Trim(here.name).empty() && builder_.PutString(trial, here.name));
      if (!can_be_key || !keys.insert(here.name).second) {
        builder_.Rescue(here.Path(), Minified(field.value(), here.depth));
        continue;
      }
      const size_t row = slot.writer != nullptr ? slot.writer->AddElement(slot.row) : 0;
      if (entries.writer != nullptr) {
        entries.writer->SetPresent(row);
      }
      builder_.PutString(ChildSlot(entries, 0, row), here.name);
      Take(ChildSlot(entries, 1, row), field.value(), here);
    }
  }

  RowBuilder& builder_;
  std::string_view record_;
};

}  // namespace

std::unique_ptr<RecordParser> MakeJsonParser(RowBuilder& builder) {
  return std::make_unique<JsonParser>(builder);
}

}  // namespace silt::sources::records
