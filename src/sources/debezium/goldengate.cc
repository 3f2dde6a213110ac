// The messages of Oracle GoldenGate's JSON formatters. A column that the trail lacks is left out
// of them, and one that is NULL is null.

#include "base/clock.h"
#include "base/strings.h"
#include "sources/debezium/event.h"
#include "sources/debezium/json_members.h"
#include "sources/records/faults.h"

namespace silt::sources::debezium {
namespace {

// The row formatter writes a row's columns after these, so a column may have the same name.
JsonMembers WithoutMetacolumns(JsonMembers members) {
  for (const std::string_view name :
       {"table", "op_type", "op_ts", "current_ts", "pos", "primary_keys", "tokens"}) {
    const auto found = std::ranges::find(members, name, &JsonMember::name);
    if (found != members.end()) {
      members.erase(found);
    }
  }
  return members;
}

void ReadTrailImages(const JsonMembers& members, Event& event) {
  const auto is_image = [](const JsonMember& member) {
    return (member.name == "before" || member.name == "after") && member.value[0] == '{';
  };
  if (std::ranges::any_of(members, is_image)) {
    event.before = ObjectOf(members, "before");
    event.after = ObjectOf(members, "after");
    return;
  }
  const JsonMembers row = WithoutMetacolumns(members);
  if (std::ranges::any_of(row, [](const JsonMember& member) { return member.value != "null"; })) {
    (event.operation == "d" ? event.before : event.after) = event.Hold(ToObject(row));
  }
}

}  // namespace

Event ReadGoldenGateEvent(std::string_view record) {
  Event event;
  record = Trim(record);
  if (record.empty()) {
    return event;
  }
  const JsonMembers members = MembersOf(record);
  const auto text_of = [&](std::string_view name) { return Unquoted(ValueOf(members, name)); };
  const std::string type = text_of("op_type");
  // It is the number of the trail file and the offset in that, with ten digits each.
  const auto position = ParseInteger(text_of("pos"));
  if (type.empty() || !position) {
    throw records::BadRecord(
        "it is no GoldenGate message with an op_type and a numeric pos (name both in the "
        "formatter's metaColumnsTemplate)");
  }
  event.connector = "goldengate";
  event.table = Split(text_of("table"), '.');
  event.has_partial_updates = true;
  // A row that has come through no trail is one of the initial load.
  event.position = std::max<int64_t>(*position, 0);
  if (const auto time = ParseIsoTime(text_of("op_ts")); time && *position > 0) {
    event.time_ms = time->micros / 1000;
  }
  for (const std::string_view name : ElementsOf(ValueOf(members, "primary_keys"))) {
    event.key.push_back(Unquoted(name));
  }
  if (type == "I") {
    event.operation = *position > 0 ? "c" : "r";
  } else if (type == "U" || type == "K") {
    event.operation = "u";
  } else if (type == "D" || type == "T") {
    event.operation = Lower(type);
  } else {
    event.fault = fmt::format("its op_type is {}, and must be I, U, K, D or T", Excerpt(type));
  }
  ReadTrailImages(members, event);
  return event;
}

}  // namespace silt::sources::debezium
