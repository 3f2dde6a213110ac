#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "importers/conversion.h"

namespace silt::importers::sqlmesh {

// SQL by the lower-case name that stands for it.
using Bindings = std::map<std::string, std::string>;

// Replaces the macros that silt lacks by their SQL, and leaves the others, with all comments and
// layout. A macro that it cannot replace is Unconvertible.
class MacroExpander {
 public:
  // With `has_parameters`, as in an audit, an unknown @name is left as it is.
  MacroExpander(Bindings definitions, bool has_parameters, Conversion& conversion)
      : definitions_(std::move(definitions)),
        has_parameters_(has_parameters),
        conversion_(conversion) {}

  // Takes in the statement if it is an @DEF.
  bool Define(std::string_view statement, const Place& start);
  std::string Expand(std::string_view sql, const Place& start);

 private:
  using Texts = std::vector<std::string>;

  std::string ExpandText(std::string_view sql);
  std::optional<std::string> ExpandNext(engine::TokenReader& reader);
  std::string Variable(const std::string& name, bool is_in_name);
  std::string Template(std::string_view text);
  std::string Call(const std::string& written, bool starts_item, engine::TokenReader& reader);
  std::optional<std::string> CallOverList(const std::string& name, const Texts& arguments);
  std::string Clause(const std::string& name, const Texts& arguments, engine::TokenReader& reader);
  std::string Apply(std::string_view lambda, const Texts& values);
  bool IsVariable(const std::string& name) const;
  [[noreturn]] void Fail(std::string problem) const;

  Bindings definitions_;
  // Those of the lambdas being applied, which also count without an @.
  Bindings parameters_;
  bool has_parameters_;
  Conversion& conversion_;
  Place start_;
  Place place_;
  int depth_ = 0;
};

// The SQL for a call of one of SQLMesh's own macros whose arguments are plain SQL, or nothing if
// silt has none for that call. `name` is in lower case.
std::optional<std::string> BuiltInMacro(const std::string& name,
                                        const std::vector<std::string>& arguments);

}  // namespace silt::importers::sqlmesh
