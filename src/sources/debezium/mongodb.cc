#include "sources/debezium/mongodb.h"

#include "sources/debezium/json_members.h"
#include "sources/records/encodings.h"
#include "sources/records/json_text.h"

namespace silt::sources::debezium {
namespace {

std::string PlainJson(std::string_view value, int depth);

// The value that an object such as {"$oid": "..."} stands for. Empty for any other object.
std::string PlainScalar(const JsonMembers& members, int depth) {
  if (members.empty() || members.size() > 2) {
    return "";
  }
  const auto [name, value] = members[0];
  if (name == "$oid" || name == "$numberDecimal" || name == "$uuid") {
    return std::string(value);
  }
  if (name == "$numberLong" || name == "$numberInt" || name == "$numberDouble") {
    const std::string number = Unquoted(value);
    const bool is_number = records::IsJsonNumber(number) || number == "NaN" ||
                           number == "Infinity" || number == "-Infinity";
    return is_number ? number : "";
  }
  if (name == "$date") {
    const std::string time = PlainJson(value, depth + 1);
    const auto millis = ParseInteger(time);
    return millis ? records::TimeText("timestamp-millis", *millis) : time;
  }
  if (name == "$binary") {
    return std::string(value[0] == '{' ? ValueOf(MembersOf(value), "base64") : value);
  }
  return "";
}

std::string PlainJson(std::string_view value, int depth) {
  records::CheckDepth(depth);
  std::vector<std::string> parts;
  if (value.starts_with('[')) {
    for (const std::string_view element : ElementsOf(value)) {
      parts.push_back(PlainJson(element, depth + 1));
    }
    return "[" + Join(parts, ",") + "]";
  }
  if (!value.starts_with('{')) {
    return std::string(value);
  }
  const JsonMembers members = MembersOf(value);
  if (std::string scalar = depth > 0 ? PlainScalar(members, depth) : ""; !scalar.empty()) {
    return scalar;
  }
  for (const JsonMember& member : members) {
    parts.push_back(fmt::format("\"{}\":{}", member.name, PlainJson(member.value, depth + 1)));
  }
  return "{" + Join(parts, ",") + "}";
}

std::string_view PlainDocument(std::string_view written, Event& event) {
  if (written.empty()) {
    return "";
  }
  const std::string_view document = Trim(event.Hold(Unquoted(written)));
  if (!document.starts_with('{')) {
    throw records::BadRecord("its document is no JSON object");
  }
  return event.Hold(PlainJson(document, 0));
}

// The fields that the update has set or removed.
JsonMembers ChangedFields(std::string_view description, Event& event) {
  const JsonMembers parts = MembersOf(description);
  const std::string_view updated = PlainDocument(ValueOf(parts, "updatedFields"), event);
  JsonMembers fields = updated.empty() ? JsonMembers() : MembersOf(updated);
  for (const std::string_view name : ElementsOf(ValueOf(parts, "removedFields"))) {
    if (name.size() < 2 || name[0] != '"') {
      throw records::BadRecord("its removedFields are no names");
    }
    fields.push_back({name.substr(1, name.size() - 2), "null"});
  }
  const auto is_path = [](const JsonMember& field) {
    return field.name.find('.') != std::string_view::npos;
  };
  if (std::ranges::any_of(fields, is_path) ||
      !ElementsOf(ValueOf(parts, "truncatedArrays")).empty()) {
    event.fault =
        "it changes a part of a nested field, and does not have the document (set the "
        "connector's capture.mode to change_streams_update_full, and partial_updates to false)";
  }
  return fields;
}

}  // namespace

std::string DocumentIdOf(std::string_view message_key) {
  Event holder;
  const std::string_view key = Trim(holder.Hold(std::string(message_key)));
  if (!key.starts_with('{')) {
    return "";
  }
  JsonMembers members = MembersOf(key);
  if (const std::string_view payload = ObjectOf(members, "payload"); !payload.empty()) {
    members = MembersOf(payload);
  }
  const std::string id = PlainJson(Trim(holder.Hold(Unquoted(ValueOf(members, "id")))), 1);
  return Json::accept(id) ? id : "";
}

void ReadDocuments(const DocumentChange& change, Event& event) {
  event.has_partial_updates = true;
  event.before = PlainDocument(event.before, event);
  event.after = PlainDocument(event.after, event);
  event.is_whole = !event.after.empty();
  const bool is_described =
      event.operation == "u" && !event.is_whole && !change.description.empty();
  if (!is_described && (event.operation != "d" || !event.before.empty())) {
    return;
  }
  JsonMembers row = is_described ? ChangedFields(change.description, event) : JsonMembers();
  const std::string id = event.before.empty()
                             ? DocumentIdOf(change.message_key)
                             : std::string(ValueOf(MembersOf(event.before), "_id"));
  if (id.empty()) {
    event.fault =
        "only its message's key tells which document it is about, and that is missing (keep the "
        "key, or have the connector send pre-images with capture.mode)";
    return;
  }
  row.insert(row.begin(), {"_id", id});
  (is_described ? event.after : event.before) = event.Hold(ToObject(row));
}

}  // namespace silt::sources::debezium
