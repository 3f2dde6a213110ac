#include "sources/source.h"

#include <map>

#include "base/strings.h"

namespace silt::sources {

const project::Connection& FindConnection(const project::Option& option, const Consumer& consumer) {
  const auto found = consumer.connections.find(Lower(option.Text()));
  if (found == consumer.connections.end()) {
    const auto names = std::views::keys(consumer.connections);
    option.place().Fail(fmt::format("silt.yaml has no connection of that name. {}",
                                    names.empty()
                                        ? "Add it under `connections`."
                                        : Suggest(option.Text(), {names.begin(), names.end()})));
  }
  return found->second;
}

void RefuseReplacing(const project::Clause& clause, const Consumer& consumer) {
  if (consumer.kind.replaces_table() || consumer.kind.deletes_missing) {
    clause.place().Fail(fmt::format(
        "{} gives only what changed, and this kind would take that for all rows. Use kind "
        "INCREMENTAL_BY_UNIQUE_KEY without delete_missing, which applies its deletions.",
        clause.name()));
  }
}

std::map<std::string, SourceMaker>& Sources() {
  static std::map<std::string, SourceMaker> makers = {
#define SILT_SOURCE(name, maker) {name, maker},
#include "sources/list.h"
#undef SILT_SOURCE
  };
  return makers;
}

std::unique_ptr<Source> MakeSource(const project::Clause& clause, const Consumer& consumer) {
  auto source = clause.Choose("source", Sources())(clause, consumer);
  if (consumer.kind.takes_source_key && !source->traits().knows_key) {
    clause.place().Fail(
        "this kind copies a table of a database, so its source is CDC, SNAPSHOT or TABLE with a "
        "connection, or one with an envelope. For others, use kind INCREMENTAL_BY_UNIQUE_KEY.");
  }
  if (consumer.uses_intervals && !source->takes_intervals()) {
    clause.place().Fail(fmt::format(
        "{} gives what is new and not the rows of an interval, so rows outside the interval would "
        "be lost. Load it with kind APPEND in one model, and select the interval from that in "
        "another.",
        clause.name()));
  }
  if (consumer.kind.replaces_groups() && source->gives_change_rows()) {
    clause.place().Fail(fmt::format(
        "{} gives only changed rows, so replacing their partitions would lose the others. Use kind "
        "INCREMENTAL_BY_UNIQUE_KEY.",
        clause.name()));
  }
  return source;
}

}  // namespace silt::sources
