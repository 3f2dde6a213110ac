#pragma once

#include <string>
#include <vector>

#include "views/syntax.h"

// What the names in a query mean, by DuckDB's rules. What it is unsure of is Underivable.
namespace silt::views {

struct NamedColumn {
  std::string name;
  ColumnId id = 0;
  engine::TableName table;  // As it can be qualified.
  // Whether USING has merged it into another, so that only its qualified name finds it.
  bool is_hidden = false;
  // Whether it is such a merged column, which no qualified name finds.
  bool is_merged = false;

  bool IsIn(const std::vector<std::string>& qualifier) const;
};

struct Alias {
  std::string name;
  SyntaxPtr value;  // Resolved.
};

struct Names {
  std::vector<NamedColumn> columns;
  std::vector<Alias> aliases;
  const Names* outer = nullptr;

  // Null if there is none.
  const NamedColumn* Find(const std::vector<std::string>& qualifier, const std::string& name) const;
  const Alias* FindAlias(const SyntaxPtr& syntax) const;
  // Each output of a star, resolved but for its REPLACE, under its name as alias.
  std::vector<SyntaxPtr> Expand(const duckdb::StarExpression& star) const;
};

// Puts the plan's columns in place of names, and markers in place of the clock. It expands the
// macros that are more than plain functions, and leaves subqueries' own queries alone.
void Resolve(engine::Session& session, const Names& names, SyntaxPtr& syntax);

bool IsAggregateCall(engine::Session& session, const Syntax& syntax);

}  // namespace silt::views
