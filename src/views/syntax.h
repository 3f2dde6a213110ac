#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "duckdb/parser/expression/list.hpp"
#include "engine/sql/parse.h"
#include "views/plan.h"

// Between DuckDB's parsed expressions and the plan's.
namespace silt::views {

using Syntax = duckdb::ParsedExpression;
using SyntaxPtr = duckdb::unique_ptr<Syntax>;
using duckdb::ExpressionClass;
using engine::CalledName;
using engine::ColumnName;
using engine::Spelled;

template <typename T>
T* As(const SyntaxPtr& syntax) {
  return syntax && syntax->GetExpressionClass() == T::TYPE ? &syntax->Cast<T>() : nullptr;
}

inline SyntaxPtr& ArgumentOf(duckdb::FunctionExpression& call, size_t index) {
  return call.GetArgumentsMutable()[index].GetExpressionMutable();
}

SyntaxPtr ParseSyntax(const std::string& sql);
SyntaxPtr Reference(ColumnId column);
void ForEachChild(Syntax& syntax, const std::function<void(SyntaxPtr&)>& visit);
// Looks into every part but subqueries' own queries.
bool AnyPart(Syntax& syntax, const std::function<bool(Syntax&)>& test);
bool HasSubquery(Syntax& syntax);
// Puts `replacement` in its place, under its alias, which names it as an argument or a field.
void Replace(SyntaxPtr& syntax, SyntaxPtr replacement);
std::optional<int64_t> IntegerIn(const SyntaxPtr& syntax);

// The parts of which it is the AND. A part that all branches of an OR share comes out too, so that
// a join finds its key.
std::vector<SyntaxPtr> Conjuncts(SyntaxPtr syntax);

// For syntax whose names are resolved, and which has no subquery.
Expression ToExpression(Syntax& syntax);
Predicate ToPredicate(Syntax& syntax);

}  // namespace silt::views
