// The table functions that read a table's log.

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/dialect.h"
#include "engine/sql/tokens.h"
#include "lake/history.h"
#include "statements/executor.h"
#include "table/changes.h"
#include "table/describe.h"

namespace silt::statements {
namespace {

using Arguments = std::vector<engine::Argument>;

int64_t VersionFrom(const lake::Snapshot& latest, const engine::Argument& argument, bool is_start) {
  const std::string text = argument.text.value_or("NULL");
  if (const auto version = ParseInteger(text)) {
    return *version;
  }
  if (EqualsIgnoreCase(text, "latest")) {
    return latest.version();
  }
  const auto time = ParseIsoTime(text);
  if (!time) {
    throw Error(
        "table_changes takes a version, a time such as '2024-01-15 10:00:00', or 'latest', "
        "and not {}",
        text);
  }
  return is_start ? lake::VersionAtOrAfter(latest, time->micros)
                  : lake::VersionAtOrBefore(latest, time->micros);
}

engine::Expansion TableChanges(engine::Session& session, const Arguments& arguments) {
  if (arguments.size() < 2 || arguments.size() > 3) {
    throw Error("table_changes takes a table's name, a start, and optionally an end");
  }
  const std::string name = arguments[0].text.value_or("");
  engine::TokenReader reader(name);
  const engine::TableName table = reader.DottedName();
  reader.ExpectEnd();
  const lake::SnapshotPtr latest = session.warehouse().Require(table);
  const int64_t first = VersionFrom(*latest, arguments[1], true);
  const int64_t last =
      arguments.size() == 3 ? VersionFrom(*latest, arguments[2], false) : latest->version();
  if (first > latest->version()) {
    throw Error("the changes would start after the newest version of {}, which is {}", name,
                latest->version());
  }
  if (last < first) {
    throw Error("the changes would end at version {}, before they start at version {}", last,
                first);
  }
  return table::ChangeFeed(session, latest, first, std::min(last, latest->version()));
}

// Takes "history" or "detail", then the parts of the table's name.
engine::Expansion Describe(engine::Session& session, const Arguments& arguments) {
  engine::TableName name;
  for (size_t i = 1; i < arguments.size(); ++i) {
    name.push_back(arguments[i].text.value_or(""));
  }
  if (name.empty()) {
    throw Error("write DESCRIBE HISTORY or DESCRIBE DETAIL, and the table's name");
  }
  const lake::SnapshotPtr latest = session.warehouse().Require(name);
  return {arguments[0].text == "history"
              ? table::DescribeHistory(*latest)
              : table::DescribeDetail(*latest, engine::DisplayName(name))};
}

}  // namespace

void DefineFunctions(engine::Database& database) {
  database.DefineTableFunction("table_changes", TableChanges);
  database.DefineTableFunction(engine::kDescribeFunction, Describe);
}

}  // namespace silt::statements
