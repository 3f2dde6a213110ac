#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "importers/conversion.h"
#include "importers/value.h"

// What a variable or a Jinja comment becomes depends on the SQL around it, which is known only when
// all is rendered. Until then they travel in the text as marks made of control characters.
namespace silt::importers::jinja {

struct Mark {
  enum class Kind : char {
    kNumber = 'n',  // Or a boolean.
    kText = 't',
    kUnknown = 'u',
    kComment = 'c',
    kTag = 'g',  // A tag stood here, so a line that is otherwise blank can go.
  };

  Kind kind = Kind::kTag;
  int line = 1;
  std::string variable;
  std::string text;

  // For a value that has a variable.
  static Mark Of(const Value& value, int line);
  std::string Encode() const;
};

// Told of each variable whose value has to be built into the SQL. May throw.
using OnFixed = std::function<void(const Mark&)>;

// The text with the variables' values in place of their marks.
std::string WithoutMarks(std::string_view text, const OnFixed& on_fixed);

// The SQL with @name for each variable that stands as a value, which is added to `variables`.
std::string PlaceMarks(std::string_view sql, Variables& variables, const OnFixed& on_fixed);

}  // namespace silt::importers::jinja
