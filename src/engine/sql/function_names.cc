#include "engine/sql/function_names.h"

#include <algorithm>
#include <initializer_list>

namespace silt::engine {
namespace {

bool IsAmong(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

bool ReadsClock(std::string_view name) {
  return IsAmong(
      name, {"now", "today", "current_date", "current_time", "current_timestamp", "localtime",
             "localtimestamp", "current_localtime", "current_localtimestamp", "get_current_time",
             "get_current_timestamp", "transaction_timestamp", "ago"});
}

bool IsRandom(std::string_view name) {
  return IsAmong(name, {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval"});
}

bool IsCommonAggregate(std::string_view name) {
  return IsAmong(name, {"count",     "count_star", "count_if", "sum",      "avg",       "mean",
                        "min",       "max",        "median",   "mode",     "arg_min",   "arg_max",
                        "min_by",    "max_by",     "first",    "last",     "any_value", "list",
                        "array_agg", "string_agg", "stddev",   "variance", "bool_and",  "bool_or"});
}

bool IsRowGenerator(std::string_view name) {
  return IsAmong(name, {"range", "generate_series", "unnest", "json_each", "json_tree"});
}

}  // namespace silt::engine
