// Hands the values of a JSON object to a RowBuilder. Numbers are taken as they are written, which
// simdjson's on-demand interface allows, so that none passes through a double on its way.

#include "base/strings.h"
#include "sources/records/checked_json.h"
#include "sources/records/json_text.h"

namespace silt::sources::records {
namespace {

namespace ondemand = simdjson::ondemand;
using ondemand::json_type;
using schema::TypeId;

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

class JsonParser final : public RecordParser {
 public:
  JsonParser(RowBuilder& builder, bool has_cells) : builder_(builder), has_cells_(has_cells) {
    // The first value of a repeated key must leave no trace in the shape either.
    builder.SetValidator([this] {
      auto clean = record_.empty() ? std::nullopt : WithoutRepeatedKeys(record_);
      if (clean) {
        throw Rewritten{std::move(*clean)};
      }
    });
  }

  bool Parse(std::string_view record) override {
    record = Trim(record);
    if (record.empty()) {
      return false;
    }
    if (record[0] != '{') {
      throw BadRecord("it is no JSON object");
    }
    if (auto other = TryParse(record)) [[unlikely]] {
      builder_.RestartRecord();
      const size_t size = other->size();
      Pad(*other);
      return Parse({other->data(), size});
    }
    return true;
  }

 private:
  struct Rewritten {
    std::string record;
  };

  // Returns the record to parse in its place, if there is one.
  std::optional<std::string> TryParse(std::string_view record) {
    thread_local ondemand::parser parser;
    std::optional<std::string> other;
    record_ = record;
    try {
      ondemand::document document = OpenJson(parser, record);
      TakeFields({&builder_.shape().root()}, Checked(document.get_object()), {});
      CheckEnd(document);
    } catch (Rewritten& rewritten) {
      other = std::move(rewritten.record);
    } catch (const BadRecord&) {
      other = WithHalvesAsText(record);
      if (!other) {
        record_ = {};
        throw;
      }
    }
    record_ = {};
    return other;
  }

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
        if (index) {
          builder_.Validate();
        }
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
      if (!(has_cells_ ? builder_.PutCell(slot, text) : builder_.PutString(slot, text))) {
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
      ondemand::object object = Checked(value.get_object());
      // SQL has no struct without fields, so one that has none yet is offered as NULL.
      if (slot.column->children.empty() && Checked(object.is_empty())) {
        builder_.Rescue(trail.Path(), "{}");
      } else if (slot.writer != nullptr && !slot.column->children.empty()) {
        slot.writer->SetPresent(slot.row);
      }
      TakeFields(slot, object, trail);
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
  bool has_cells_;
  std::string_view record_;  // While it is being parsed.
};

}  // namespace

std::unique_ptr<RecordParser> MakeJsonParser(RowBuilder& builder, bool has_cells) {
  return std::make_unique<JsonParser>(builder, has_cells);
}

}  // namespace silt::sources::records
