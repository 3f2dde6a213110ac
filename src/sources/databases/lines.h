#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schema/types.h"

// Rows from every database and every log take one form, that of Postgres's COPY: a line for each,
// with values as text between tabs. So a value is the same whichever way it came.
namespace silt::sources::databases {

struct Column {
  std::string name;
  schema::DataType type;
  // The rest is known only for a table's columns.
  int64_t number = 0;  // It stays when the column is renamed.
  // Whether adding it may have given a value to the rows that were there.
  bool has_default = false;
  std::string declared;  // Its type in the server's words.
  std::string version;   // It changes whenever the column is altered, where the server shows that.
  bool is_granted = true;
  // One that the model does not need is not fetched or parsed, and is NULL.
  bool is_read = true;
  // One that the model must not get is not read, and @source lacks it.
  bool is_excluded = false;
};
using Columns = std::vector<Column>;

// Tells the columns whose values must be kept nowhere.
class Exclusions {
 public:
  Exclusions() = default;
  // `patterns` are such as '*.password'. `table` is empty for a query.
  Exclusions(std::vector<std::string> patterns, std::vector<std::string> table)
      : patterns_(std::move(patterns)), table_(std::move(table)) {}

  bool Has(std::string_view column) const;
  // The places of those among the columns, in order.
  std::vector<size_t> Among(const Columns& columns) const;

 private:
  std::vector<std::string> patterns_;
  std::vector<std::string> table_;
};

// Null if there is none. Letter case counts only if two would match.
const Column* FindColumn(const Columns& columns, std::string_view name);

std::vector<std::string> NamesOf(const Columns& columns);
Columns ReadOnes(Columns columns);

inline constexpr std::string_view kNullField = "\\N";

// Each adds a field and a tab. EndLine turns the last tab into a line break.
void AddField(std::string& line, std::string_view text);
void AddNull(std::string& line);
void AddBinary(std::string& line, std::string_view bytes);
void EndLine(std::string& line);
// Puts NULL in these places, which ascend, of a line that has not been ended.
void BlankFields(std::string& line, const std::vector<size_t>& places);

// The fields of a line, still escaped.
void SplitFields(std::string_view line, std::vector<std::string_view>& fields);
// Gives `field` itself, or a view of `buffer`.
std::string_view Unescape(std::string_view field, std::string& buffer);

}  // namespace silt::sources::databases
