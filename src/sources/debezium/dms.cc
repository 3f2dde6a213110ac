// The messages of AWS DMS. They are ordered by the time at which DMS made them. The commit time
// would not do: a change made during the full load is newer than the loaded row, whatever their
// times, and DMS sends it after that row.

#include "base/clock.h"
#include "base/strings.h"
#include "sources/debezium/event.h"
#include "sources/debezium/json_members.h"
#include "sources/records/faults.h"

namespace silt::sources::debezium {
namespace {

void ReadDmsControl(const std::string& operation, Event& event) {
  // A table that is loaded again is dropped or truncated first.
  if (operation == "truncate-table" || operation == "drop-table") {
    event.operation = "t";
  } else if (operation == "rename-table" || operation == "rename-column" ||
             operation == "drop-column") {
    event.fault = fmt::format(
        "it is the control record {}, which the rows loaded so far cannot follow (have DMS reload "
        "the table, and rebuild the model with --full-refresh from where that begins)",
        operation);
  } else if (operation != "create-table" && operation != "add-column" &&
             operation != "column-type-change") {
    // Those three show in the rows that follow them.
    event.fault =
        fmt::format("it is a control record with the unknown operation {}", Excerpt(operation));
  }
}

// The endpoint writes a table's definition only with IncludeControlDetails.
std::vector<std::string> ReadDmsKey(const JsonMembers& members) {
  const auto inside = [](const JsonMembers& outer, std::string_view name) {
    const std::string_view object = ObjectOf(outer, name);
    return object.empty() ? JsonMembers() : MembersOf(object);
  };
  const JsonMembers definition = inside(inside(members, "control"), "table-def");
  std::vector<std::string> key;
  for (const std::string_view name : ElementsOf(ValueOf(definition, "primary-key"))) {
    key.push_back(Unquoted(name));
  }
  return key;
}

void ReadDmsData(const std::string& operation, const JsonMembers& members, Event& event) {
  const std::string_view row = ObjectOf(members, "data");
  if (operation == "delete") {
    event.operation = "d";
    event.before = row;
    return;
  }
  event.after = row;
  if (operation == "load" || operation == "insert") {
    event.operation = operation == "load" ? "r" : "c";
    return;
  }
  if (operation != "update") {
    event.fault = fmt::format("its operation is {}, and must be load, insert, update or delete",
                              Excerpt(operation));
    return;
  }
  event.operation = "u";
  // The task's BeforeImageSettings choose the name of the before image.
  for (const auto& [name, value] : members) {
    if (name != "data" && name != "metadata" && value[0] == '{') {
      if (!event.before.empty()) {
        event.fault = "it has several objects beside data, so its before image cannot be told";
      }
      event.before = value;
    }
  }
}

}  // namespace

Event ReadDmsEvent(std::string_view record) {
  Event event;
  record = Trim(record);
  if (record.empty()) {
    return event;
  }
  const JsonMembers members = MembersOf(record);
  const std::string_view object = ObjectOf(members, "metadata");
  const JsonMembers metadata = object.empty() ? JsonMembers() : MembersOf(object);
  const auto text_of = [&](std::string_view name) { return Unquoted(ValueOf(metadata, name)); };
  const std::string type = text_of("record-type");
  if (type != "data" && type != "control") {
    throw records::BadRecord(
        "it is no message of AWS DMS, since its metadata has no record-type of data or control");
  }
  const auto time = ParseIsoTime(text_of("timestamp"));
  if (!time || time->micros < 0) {
    throw records::BadRecord("its metadata has no timestamp to order it by");
  }
  event.position = time->micros;
  event.connector = "dms";
  event.table = {text_of("schema-name"), text_of("table-name")};
  if (type == "control") {
    ReadDmsControl(text_of("operation"), event);
    event.key = ReadDmsKey(members);
  } else {
    ReadDmsData(text_of("operation"), members, event);
    // The endpoint writes these only with IncludeTransactionDetails.
    if (const std::string number = text_of("transaction-record-id");
        !number.empty() && event.operation != "r") {
      event.identity = Join({text_of("commit-timestamp"), text_of("transaction-id"), number}, " ");
    }
  }
  return event;
}

}  // namespace silt::sources::debezium
