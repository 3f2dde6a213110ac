#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Reads and writes pieces of SQL as text. Malformed SQL gives an engine::SqlError.
namespace silt::importers {

// Whether the text is one word of letters, digits and underscores.
bool IsWord(std::string_view text);
// The name, in quotes only if it needs them.
std::string SqlName(std::string_view name);
// The column that `sql` names, if it is nothing but a name.
std::optional<std::string> PlainColumn(std::string_view sql);
// (a, b)
std::string Parenthesize(const std::vector<std::string>& items);
// Each line of the text as an SQL comment.
std::string CommentLines(std::string_view text);

// The pieces between the commas that stand outside brackets.
std::vector<std::string> SplitAtCommas(std::string_view sql);
// The items of (a, b) or [a, b], or else the text alone.
std::vector<std::string> ListItems(std::string_view sql);
// The text as an argument of @IF.
std::string Branch(std::string_view sql);
// The statement with one semicolon, which stands before any comments at its end.
std::string Terminated(std::string_view sql);
// The statement without its semicolon, and without blank lines around it.
std::string Unterminated(std::string_view sql);

// Whether `sql` holds the dotted name.
bool Mentions(std::string_view sql, std::string_view name);
// The names of the query's columns, where its text alone tells them.
std::optional<std::vector<std::string>> OutputColumns(std::string_view query);
// Whether silt can run the statement after a model's commit.
bool CanFollowCommit(std::string_view statement);

// Whether @name is one of the macros that give a bound of the interval.
bool IsIntervalMacro(std::string_view name);
// Whether silt gives @name a meaning of its own.
bool IsSiltMacro(std::string_view name);

}  // namespace silt::importers
