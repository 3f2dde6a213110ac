#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "project/batch_macros.h"
#include "project/config.h"

// What begins with @ is expanded in two steps: when the project is read, and for each batch. Lines
// stay where they are. Both throw engine::SqlError.
namespace silt::project {

// What the first step knows. Names are in lower case.
struct Scope {
  std::map<std::string, Setting> variables;
  std::set<std::string> macros;
  // An audit's arguments, as SQL.
  std::map<std::string, std::string> arguments;
};

// Replaces @name by the variable's value as a literal, and @{name} by its text, in a string or a
// name. Values are quoted, so they never become SQL. Decides each @IF that it can. Adds the names
// of the batch macros, which it leaves, to `batch_macros`.
std::string ExpandVariables(std::string_view text, const Scope& scope,
                            std::set<std::string>& batch_macros);

// Replaces all that ExpandVariables has left.
std::string ExpandBatchMacros(std::string_view text, const Bindings& bindings);

// Plain SQL in a form that both steps leave as it is, with the same meaning.
std::string EscapeMacros(std::string_view sql);

}  // namespace silt::project
