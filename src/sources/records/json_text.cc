#include "sources/records/json_text.h"

#include <unordered_map>

#include "sources/records/checked_json.h"

namespace silt::sources::records {
namespace {

class Minifier {
 public:
  // Unless it `keeps_literals`, those that the standard lacks become strings.
  explicit Minifier(bool keeps_literals) : keeps_literals_(keeps_literals) {}

  bool has_met_repeat() const { return has_met_repeat_; }

  std::string Of(simdjson::ondemand::value value, int depth) {
    using simdjson::ondemand::json_type;
    CheckDepth(depth);
    const json_type type = Checked(value.type());
    if (type == json_type::object) {
      return OfObject(Checked(value.get_object()), depth);
    }
    if (type == json_type::array) {
      std::vector<std::string> elements;
      for (auto element : Checked(value.get_array())) {
        elements.push_back(Of(Checked(element), depth + 1));
      }
      return "[" + Join(elements, ",") + "]";
    }
    if (type == json_type::string) {
      return ToText(Checked(value.get_string()));
    }
    const std::string_view literal = LiteralOf(value);
    const bool is_standard = !literal.ends_with("NaN") && !literal.ends_with("Infinity") &&
                             !(literal.size() > 1 && literal[0] == '0' && IsDigit(literal[1]));
    return is_standard || keeps_literals_ ? std::string(literal) : ToText(literal);
  }

 private:
  std::string OfObject(simdjson::ondemand::object object, int depth) {
    std::vector<std::string> members;
    std::unordered_map<std::string_view, size_t> places;
    for (auto entry : object) {
      simdjson::ondemand::field field = Checked(std::move(entry));
      const std::string_view key = Checked(field.unescaped_key(false));
      const auto [place, is_new] = places.emplace(key, members.size());
      has_met_repeat_ = has_met_repeat_ || !is_new;
      members.resize(places.size());
      members[place->second] = ToText(key) + ":" + Of(field.value(), depth + 1);
    }
    return "{" + Join(members, ",") + "}";
  }

  bool keeps_literals_;
  bool has_met_repeat_ = false;
};

// Whether `text` starts with the escape of a surrogate whose second digit is one of these.
bool StartsWithSurrogate(std::string_view text, std::string_view digits) {
  return text.size() >= 6 && text.starts_with("\\u") && (text[2] == 'd' || text[2] == 'D') &&
         digits.find(text[3]) != std::string_view::npos;
}

}  // namespace

std::string Minified(simdjson::ondemand::value value, int depth) {
  return Minifier(false).Of(value, depth);
}

std::optional<std::string> WithoutRepeatedKeys(std::string_view record) {
  thread_local simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = OpenJson(parser, record);
  Minifier minifier(true);
  std::string json = minifier.Of(Checked(document.get_value()), 0);
  CheckEnd(document);
  return minifier.has_met_repeat() ? std::optional(std::move(json)) : std::nullopt;
}

std::optional<std::string> WithHalvesAsText(std::string_view record) {
  constexpr std::string_view kHigh = "89abAB";
  constexpr std::string_view kLow = "cdefCDEF";
  std::string json;
  for (std::string_view rest = record; !rest.empty();) {
    size_t length = rest[0] == '\\' ? std::min<size_t>(2, rest.size()) : 1;
    if (StartsWithSurrogate(rest, kHigh) && StartsWithSurrogate(rest.substr(6), kLow)) {
      length = 12;
    } else if (StartsWithSurrogate(rest, kHigh) || StartsWithSurrogate(rest, kLow)) {
      json += '\\';
    }
    json += rest.substr(0, length);
    rest.remove_prefix(length);
  }
  return json.size() > record.size() ? std::optional(std::move(json)) : std::nullopt;
}

}  // namespace silt::sources::records
