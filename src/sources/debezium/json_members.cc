#include "sources/debezium/json_members.h"

#include "sources/records/checked_json.h"

namespace silt::sources::debezium {
namespace {

simdjson::ondemand::document OpenLevel(std::string_view text) {
  thread_local simdjson::ondemand::parser parser;
  return records::OpenJson(parser, text);
}

std::string_view WrittenValue(simdjson::ondemand::value value) {
  const std::string_view text = records::RawJson(value);
  if (text.empty()) {
    throw records::BadRecord("it is not valid JSON (a value is missing)");
  }
  return text;
}

}  // namespace

JsonMembers MembersOf(std::string_view object) {
  if (!object.starts_with('{')) {
    throw records::BadRecord("it is no JSON object");
  }
  JsonMembers members;
  simdjson::ondemand::document document = OpenLevel(object);
  for (auto entry : records::Checked(document.get_object())) {
    simdjson::ondemand::field field = records::Checked(std::move(entry));
    const std::string_view name = field.escaped_key();
    members.push_back({name, WrittenValue(field.value())});
  }
  records::CheckEnd(document);
  return members;
}

std::vector<std::string_view> ElementsOf(std::string_view array) {
  std::vector<std::string_view> elements;
  if (array.empty()) {
    return elements;
  }
  simdjson::ondemand::document document = OpenLevel(array);
  for (auto element : records::Checked(document.get_array())) {
    elements.push_back(WrittenValue(records::Checked(element)));
  }
  return elements;
}

std::string_view ValueOf(const JsonMembers& members, std::string_view name) {
  const auto found = std::ranges::find(members, name, &JsonMember::name);
  return found == members.end() || found->value == "null" ? "" : found->value;
}

std::string_view ObjectOf(const JsonMembers& members, std::string_view name) {
  const std::string_view value = ValueOf(members, name);
  if (!value.empty() && value[0] != '{') {
    throw records::BadRecord("its {} is no object", name);
  }
  return value;
}

std::string Unquoted(std::string_view value) {
  if (value.size() < 2 || value[0] != '"') {
    return std::string(value);
  }
  if (value.find('\\') == std::string_view::npos) {
    return std::string(value.substr(1, value.size() - 2));
  }
  const Json text = Json::parse(value, nullptr, false);
  if (!text.is_string()) {
    throw records::BadRecord("it is not valid JSON ({} is no string)", Excerpt(value));
  }
  return text.get<std::string>();
}

std::string ToObject(const JsonMembers& members) {
  std::string json = "{";
  for (const auto& [name, value] : members) {
    json.append(json.size() > 1 ? ",\"" : "\"").append(name).append("\":").append(value);
  }
  return json + '}';
}

}  // namespace silt::sources::debezium
