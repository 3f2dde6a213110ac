#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "table/progress.h"

// Makes a table equal to a query, from the changes of the query's inputs where that can be done.
namespace silt::views {

enum class Mode : uint8_t { kAuto, kIncremental, kFull };

struct Request {
  std::string query;
  schema::Schema columns;
  Mode mode = Mode::kAuto;
  int64_t now_micros = 0;
  // Changes with anything besides the query that the table's rows depend on.
  std::string definition;
  // Why the query, as given, says too little to derive changes from, if it does.
  std::optional<std::string> obstacle;
  // Gives those of a query's rows that may be stored. It is called once, for the rows that are new.
  std::function<std::string(const std::string& query)> admit;
  // SQL for whether `admit` takes a row.
  std::string is_admitted = "true";
};

struct Choice {
  bool is_incremental = false;
  std::string reason;
  std::optional<int64_t> bytes_to_read;
};

// `change` has the query's columns, and `state` is what the last refresh left. Under
// Mode::kIncremental both throw Error rather than recompute a view that has been built.
Choice Preview(engine::Session& session, const lake::TablePtr& table, const Request& request,
               const table::KindState& state);
Choice Refresh(table::Change& change, const Request& request, table::KindState& state,
               table::RowCounts& counts);

// Whether another program has changed the view's rows since the refresh that left this state.
bool WasEdited(const lake::TablePtr& table, const table::KindState& state);

// Takes out of the state all that it says of rows which the inputs no longer have.
void CompactState(table::Change& change, table::KindState& state);

}  // namespace silt::views
