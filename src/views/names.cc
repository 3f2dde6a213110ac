#include "views/names.h"

#include "base/strings.h"
#include "engine/sql/function_names.h"
#include "engine/sql/quote.h"

namespace silt::views {
namespace {

using duckdb::ColumnRefExpression;
using duckdb::FunctionExpression;
using FunctionKind = engine::FunctionFacts::Kind;

std::optional<std::string> ClockSql(const std::string& name) {
  if (name == "current_date" || name == "today") {
    return fmt::format("CAST({} AS DATE)", kClockMarker);
  }
  if (name == "localtimestamp" || name == "current_localtimestamp") {
    return fmt::format("CAST({} AS TIMESTAMP)", kClockMarker);
  }
  if (ContainsIgnoreCase(
          {"now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"}, name)) {
    return std::string(kClockMarker);
  }
  return std::nullopt;
}

// Elsewhere, an arrow is JSON's operator.
bool TakesLambda(const std::string& function) {
  return function.starts_with("list_") || function.starts_with("array_") ||
         ContainsIgnoreCase({"apply", "filter", "reduce"}, function);
}

class Resolver {
 public:
  Resolver(engine::Session& session, const Names& names) : session_(session), names_(names) {}

  void Visit(SyntaxPtr& syntax) {
    switch (syntax->GetExpressionClass()) {
      case ExpressionClass::COLUMN_REF:
        return VisitColumn(syntax);
      case ExpressionClass::FUNCTION:
        return VisitCall(syntax);
      case ExpressionClass::COLLATE:
        throw Underivable("COLLATE");
      case ExpressionClass::STAR:
      case ExpressionClass::POSITIONAL_REFERENCE:
        throw Underivable("the expression {}", Excerpt(syntax->ToString()));
      default:
        return VisitChildren(*syntax);
    }
  }

 private:
  void VisitChildren(Syntax& syntax) {
    ForEachChild(syntax, [this](SyntaxPtr& child) { Visit(child); });
  }

  // Tries the longest qualifier first. What follows the column are fields.
  static SyntaxPtr Lookup(const Names& names, const std::vector<std::string>& parts) {
    for (size_t length = parts.size(); length-- > 0;) {
      const auto name = parts.begin() + static_cast<ptrdiff_t>(length);
      if (const NamedColumn* column = names.Find({parts.begin(), name}, *name)) {
        std::string sql = NameOf(column->id);
        for (auto field = name + 1; field != parts.end(); ++field) {
          sql = fmt::format("({}).{}", sql, engine::QuoteName(*field));
        }
        return ParseSyntax(sql);
      }
    }
    return nullptr;
  }

  void VisitColumn(SyntaxPtr& syntax) {
    const std::vector<std::string> parts =
        Spelled(syntax->Cast<ColumnRefExpression>().ColumnNames());
    if (ContainsIgnoreCase(lambda_parameters_, parts[0]) || parts[0].starts_with("__silt_")) {
      return;
    }
    for (const Names* names = &names_; names != nullptr; names = names->outer) {
      if (SyntaxPtr found = Lookup(*names, parts)) {
        return Replace(syntax, std::move(found));
      }
      if (const Alias* alias = names->FindAlias(syntax)) {
        if (names != &names_) {
          throw Underivable("the alias {} of an outer query", alias->name);
        }
        return Replace(syntax, alias->value->Copy());
      }
    }
    const auto clock = parts.size() == 1 ? ClockSql(Lower(parts[0])) : std::nullopt;
    if (!clock && engine::ReadsClock(Lower(parts[0]))) {
      throw Underivable("{}, whose value changes from run to run", parts[0]);
    }
    if (!clock) {
      throw Underivable("{}, which is no plain column", Join(parts, "."));
    }
    Replace(syntax, ParseSyntax(*clock));
  }

  void VisitLambda(duckdb::LambdaExpression& lambda) {
    const size_t outer = lambda_parameters_.size();
    AnyPart(*lambda.LeftMutable(), [this](Syntax& part) {
      if (part.GetExpressionClass() == ExpressionClass::COLUMN_REF) {
        lambda_parameters_.push_back(ColumnName(part));
      }
      return false;
    });
    Visit(lambda.RightMutable());
    lambda_parameters_.resize(outer);
  }

  void VisitCall(SyntaxPtr& syntax) {
    auto& call = syntax->Cast<FunctionExpression>();
    const std::string name = CalledName(call);
    if (const auto clock = ClockSql(name)) {
      return Replace(syntax, ParseSyntax(*clock));
    }
    const engine::FunctionFacts facts = session_.LookUpFunction(name);
    if ((facts.kind == FunctionKind::kVolatile && name != "error") || engine::ReadsClock(name) ||
        (name == "age" && call.GetArguments().size() == 1)) {
      throw Underivable("{}(), whose value changes from run to run", name);
    }
    const std::vector<std::string> path = Spelled(call.GetQualifiedName().Path());
    if (path.size() > 2 ||
        (path.size() == 2 && !ContainsIgnoreCase({"main", "pg_catalog"}, path[0]))) {
      throw Underivable("the call {}()", Join(path, "."));
    }
    auto& arguments = call.GetArgumentsMutable();
    for (duckdb::FunctionArgument& argument : arguments) {
      const auto* column = As<ColumnRefExpression>(argument.GetExpressionMutable());
      // Such a field takes its name from the column.
      if (column != nullptr && !argument.HasName() &&
          (name == "struct_pack" || (name == "struct_insert" && &argument != arguments.data()))) {
        argument = {column->GetColumnName(), column->Copy()};
      }
    }
    ForEachChild(call, [&](SyntaxPtr& child) {
      auto* lambda = As<duckdb::LambdaExpression>(child);
      lambda != nullptr&& TakesLambda(name) ? VisitLambda(*lambda) : Visit(child);
    });
    if (facts.kind == FunctionKind::kMacro && !IsPlain(facts, 0)) {
      ExpandMacro(syntax, facts);
    }
  }

  // Whether the macro only computes from its arguments.
  bool IsPlain(const engine::FunctionFacts& macro, int depth) const {
    constexpr int kMostDepth = 20;
    const auto is_special = [&](Syntax& part) {
      if (part.GetExpressionClass() == ExpressionClass::COLUMN_REF) {
        return engine::ReadsClock(Lower(ColumnName(part)));
      }
      if (part.GetExpressionClass() != ExpressionClass::FUNCTION) {
        return part.IsWindow() || part.GetExpressionClass() == ExpressionClass::SUBQUERY;
      }
      const std::string name = CalledName(part);
      const engine::FunctionFacts facts = session_.LookUpFunction(name);
      return engine::ReadsClock(name) || name == "unnest" ||
             (facts.kind == FunctionKind::kMacro ? !IsPlain(facts, depth + 1)
                                                 : facts.kind != FunctionKind::kPlain);
    };
    return depth < kMostDepth && std::ranges::none_of(
                                     macro.overloads,
                                     [&](const auto& overload) {
                                       return AnyPart(*ParseSyntax(overload.body), is_special);
                                     });
  }

  void ExpandMacro(SyntaxPtr& syntax, const engine::FunctionFacts& facts) {
    constexpr int kMostExpansions = 200;
    auto& call = syntax->Cast<FunctionExpression>();
    const auto& [parameters, text, is_typed] = facts.overloads[0];
    SyntaxPtr body = ParseSyntax(text);
    if (facts.overloads.size() > 1 || is_typed || parameters.size() != call.GetArguments().size() ||
        call.Distinct() || call.Filter() || !call.OrderBy()->orders.empty() || HasSubquery(*body) ||
        std::ranges::any_of(call.GetArguments(), &duckdb::FunctionArgument::HasName) ||
        ++expansions_ > kMostExpansions) {
      throw Underivable("the macro {}()", CalledName(call));
    }
    Names arguments;
    for (size_t i = 0; i < parameters.size(); ++i) {
      arguments.aliases.push_back({parameters[i], std::move(ArgumentOf(call, i))});
    }
    Resolver inner(session_, arguments);
    inner.expansions_ = expansions_;
    inner.Visit(body);
    Replace(syntax, std::move(body));
  }

  engine::Session& session_;
  const Names& names_;
  std::vector<std::string> lambda_parameters_;
  int expansions_ = 0;
};

}  // namespace

bool NamedColumn::IsIn(const std::vector<std::string>& qualifier) const {
  if (qualifier.empty()) {
    return !is_hidden;
  }
  return !is_merged && qualifier.size() <= table.size() &&
         std::equal(qualifier.rbegin(), qualifier.rend(), table.rbegin(), EqualsIgnoreCase);
}

const NamedColumn* Names::Find(const std::vector<std::string>& qualifier,
                               const std::string& name) const {
  const auto found = std::ranges::find_if(columns, [&](const NamedColumn& column) {
    return EqualsIgnoreCase(column.name, name) && column.IsIn(qualifier);
  });
  return found == columns.end() ? nullptr : &*found;
}

const Alias* Names::FindAlias(const SyntaxPtr& syntax) const {
  const auto* column = As<ColumnRefExpression>(syntax);
  if (column == nullptr || column->IsQualified()) {
    return nullptr;
  }
  const auto is_named = [&](const Alias& alias) {
    return EqualsIgnoreCase(alias.name, ColumnName(*column));
  };
  if (std::ranges::count_if(aliases, is_named) > 1) {
    throw Underivable("the alias {}, which is given twice", ColumnName(*column));
  }
  const auto found = std::ranges::find_if(aliases, is_named);
  return found == aliases.end() ? nullptr : &*found;
}

std::vector<SyntaxPtr> Names::Expand(const duckdb::StarExpression& star) const {
  if (star.IsColumns() || star.Expression()) {
    throw Underivable("COLUMNS()");
  }
  std::vector<std::string> qualifier = {Spelled(star.RelationName())};
  std::erase(qualifier, "");
  std::vector<SyntaxPtr> outputs;
  for (const NamedColumn& column : columns) {
    const auto is_meant = [&](const duckdb::QualifiedColumnName& name) {
      return name.column == column.name &&
             (name.table.empty() || column.IsIn({Spelled(name.table)}));
    };
    if (!column.IsIn(qualifier) || std::ranges::any_of(star.ExcludeList(), is_meant)) {
      continue;
    }
    const auto replaced = star.ReplaceList().find(duckdb::Identifier(column.name));
    outputs.push_back(replaced != star.ReplaceList().end() ? replaced->second->Copy()
                                                           : Reference(column.id));
    outputs.back()->SetAlias(duckdb::Identifier(column.name));
    for (const auto& [old_name, new_name] : star.RenameList()) {
      if (is_meant(old_name)) {
        outputs.back()->SetAlias(new_name);
      }
    }
  }
  if (outputs.empty()) {
    throw Underivable("the expression {}", star.ToString());
  }
  return outputs;
}

void Resolve(engine::Session& session, const Names& names, SyntaxPtr& syntax) {
  if (syntax) {
    Resolver(session, names).Visit(syntax);
  }
}

bool IsAggregateCall(engine::Session& session, const Syntax& syntax) {
  return syntax.GetExpressionClass() == ExpressionClass::FUNCTION &&
         session.LookUpFunction(CalledName(syntax)).kind == FunctionKind::kAggregate;
}

}  // namespace silt::views
