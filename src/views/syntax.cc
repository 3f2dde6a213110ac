#include "views/syntax.h"

#include "base/strings.h"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/parser.hpp"

namespace silt::views {
namespace {

using duckdb::ExpressionType;

std::optional<ColumnId> ColumnIn(const Syntax& syntax) {
  constexpr std::string_view kPrefix = "__silt_";
  if (syntax.GetExpressionClass() != ExpressionClass::COLUMN_REF) {
    return std::nullopt;
  }
  const std::string& name = ColumnName(syntax);
  const auto id =
      name.starts_with(kPrefix) ? ParseInteger(name.substr(kPrefix.size())) : std::nullopt;
  return id ? std::optional(static_cast<ColumnId>(*id)) : std::nullopt;
}

// See Expression::rounding.
std::string RoundingOf(Syntax& syntax) {
  if (syntax.GetExpressionClass() == ExpressionClass::CAST) {
    auto& cast = syntax.Cast<duckdb::CastExpression>();
    const bool is_date =
        EqualsIgnoreCase(ReplaceAll(cast.TargetType().ToString(), "\"", ""), "DATE");
    return is_date ? (ColumnIn(cast.Child()) ? "1 day" : RoundingOf(*cast.ChildMutable())) : "";
  }
  if (syntax.GetExpressionClass() != ExpressionClass::FUNCTION) {
    return "";
  }
  auto& call = syntax.Cast<duckdb::FunctionExpression>();
  if (!ContainsIgnoreCase({"date_trunc", "datetrunc"}, CalledName(call)) ||
      call.GetArguments().size() != 2 || !ColumnIn(*ArgumentOf(call, 1))) {
    return "";
  }
  const auto* unit = As<duckdb::ConstantExpression>(ArgumentOf(call, 0));
  const std::string name = unit != nullptr ? Lower(unit->GetLiteral().text) : "";
  if (ContainsIgnoreCase({"second", "minute", "hour", "day"}, name)) {
    return "1 day";
  }
  return ContainsIgnoreCase({"week", "month", "quarter", "year"}, name) ? "1 " + name : "";
}

std::vector<SyntaxPtr> SharedByBranches(const duckdb::ConjunctionExpression& either) {
  std::vector<SyntaxPtr> shared = Conjuncts(either.GetChildren()[0]->Copy());
  for (const SyntaxPtr& branch : either.GetChildren()) {
    const std::vector<SyntaxPtr> parts = Conjuncts(branch->Copy());
    std::erase_if(shared, [&](const SyntaxPtr& part) {
      return HasSubquery(*part) || std::ranges::none_of(parts, [&](const SyntaxPtr& other) {
               return other->Equals(*part);
             });
    });
  }
  return shared;
}

}  // namespace

SyntaxPtr ParseSyntax(const std::string& sql) {
  return std::move(engine::NewParser().ParseExpressionList(sql)[0]);
}

SyntaxPtr Reference(ColumnId column) {
  return engine::ColumnNamed(NameOf(column));
}

void ForEachChild(Syntax& syntax, const std::function<void(SyntaxPtr&)>& visit) {
  duckdb::ParsedExpressionIterator::EnumerateChildren(syntax, visit);
}

bool AnyPart(Syntax& syntax, const std::function<bool(Syntax&)>& test) {
  bool found = test(syntax);
  ForEachChild(syntax, [&](SyntaxPtr& child) { found = AnyPart(*child, test) || found; });
  return found;
}

bool HasSubquery(Syntax& syntax) {
  return AnyPart(
      syntax, [](Syntax& part) { return part.GetExpressionClass() == ExpressionClass::SUBQUERY; });
}

void Replace(SyntaxPtr& syntax, SyntaxPtr replacement) {
  replacement->SetAlias(syntax->GetAlias());
  syntax = std::move(replacement);
}

std::optional<int64_t> IntegerIn(const SyntaxPtr& syntax) {
  const auto* constant = As<duckdb::ConstantExpression>(syntax);
  int64_t value = 0;
  return constant != nullptr && constant->GetLiteral().TryGetInt64(value) ? std::optional(value)
                                                                          : std::nullopt;
}

std::vector<SyntaxPtr> Conjuncts(SyntaxPtr syntax) {
  std::vector<SyntaxPtr> parts;
  if (!syntax) {
    return parts;
  }
  if (syntax->GetExpressionType() == ExpressionType::CONJUNCTION_AND) {
    for (SyntaxPtr& child : syntax->Cast<duckdb::ConjunctionExpression>().GetChildrenMutable()) {
      std::ranges::move(Conjuncts(std::move(child)), std::back_inserter(parts));
    }
    return parts;
  }
  if (syntax->GetExpressionType() == ExpressionType::CONJUNCTION_OR) {
    parts = SharedByBranches(syntax->Cast<duckdb::ConjunctionExpression>());
  }
  parts.push_back(std::move(syntax));
  return parts;
}

Expression ToExpression(Syntax& syntax) {
  Expression value{
      .sql = syntax.ToString(), .column = ColumnIn(syntax), .rounding = RoundingOf(syntax)};
  AnyPart(syntax, [&](Syntax& part) {
    if (const auto column = ColumnIn(part)) {
      value.columns.insert(*column);
    } else if (part.GetExpressionClass() == ExpressionClass::COLUMN_REF) {
      value.reads_clock |= ColumnName(part) == kClockMarker;
    } else if (part.GetExpressionClass() == ExpressionClass::FUNCTION) {
      value.multiplies_rows |= ContainsIgnoreCase({"unnest", "unlist"}, CalledName(part));
    }
    return false;
  });
  return value;
}

Predicate ToPredicate(Syntax& syntax) {
  Predicate predicate{ToExpression(syntax)};
  const ExpressionType type = syntax.GetExpressionType();
  predicate.matches_nulls = type == ExpressionType::COMPARE_NOT_DISTINCT_FROM;
  if (syntax.GetExpressionClass() != ExpressionClass::COMPARISON) {
    return predicate;
  }
  auto& comparison = syntax.Cast<duckdb::ComparisonExpression>();
  const std::vector<Expression> sides = {ToExpression(*comparison.LeftMutable()),
                                         ToExpression(*comparison.RightMutable())};
  if (type == ExpressionType::COMPARE_EQUAL || predicate.matches_nulls) {
    predicate.sides = sides;
  }
  for (size_t i = 0; i < 2; ++i) {
    if ((sides[i].column || !sides[i].rounding.empty()) && sides[1 - i].columns.empty()) {
      predicate.bound = sides[1 - i];
    }
  }
  return predicate;
}

}  // namespace silt::views
