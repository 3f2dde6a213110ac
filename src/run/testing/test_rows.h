#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/session.h"
#include "project/unit_test.h"

namespace silt::run {

// DuckDB's spelling of some columns' types, by their names in lower case.
using TypeHints = std::map<std::string, std::string>;

// The one column of rows that name none.
inline constexpr const char* kNoGivenColumn = "__silt_nothing";

// A query for the rows, which any session can run while this one's database lives. A column has its
// declared type, or else the hinted one, or else the one that its values suggest.
std::string QueryOfRows(engine::Session& session, const project::TestRows& rows, TypeHints hints);

// A result in DuckDB's text form.
struct TextRows {
  schema::Schema columns;
  std::vector<std::string> types;  // As DuckDB spells them.
  std::vector<engine::Row> rows;

  static TextRows Of(engine::Session& session, const std::string& query);
};

// A line for each way in which `actual` is not as expected. Floating-point numbers need only be
// close.
std::vector<std::string> CompareRows(engine::Session& session, const project::TestRows& expected,
                                     const TextRows& actual, bool is_ordered);

}  // namespace silt::run
