#pragma once

#include "sources/databases/high_water.h"
#include "sources/databases/options.h"

namespace silt::sources::databases {

struct TableOptions {
  SourceTable where;
  std::optional<project::Option> cursor;
  std::optional<project::Option> key;
  std::optional<Lookback> lookback;
  // How often to look for keys that are gone. 0 for every run.
  std::optional<int64_t> reconcile_ms;
  bool is_keyed = false;
  // Whether a row that is loaded again leaves the table as it is.
  bool may_read_again = false;
  bool uses_intervals = false;
};

// For a cursor on a model without intervals.
std::unique_ptr<Feed> OpenCursorFeed(const TableOptions& options, const FeedRequest& request);

}  // namespace silt::sources::databases
