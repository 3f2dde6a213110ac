#include "engine/analysis/query_facts.h"

#include "base/strings.h"
#include "duckdb/function/scalar_macro_function.hpp"
#include "duckdb/function/table_macro_function.hpp"
#include "duckdb/parser/expression/list.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/query_node/list.hpp"
#include "duckdb/parser/tableref/list.hpp"
#include "engine/analysis/normal_form.h"
#include "engine/sql/dialect.h"
#include "engine/sql/function_names.h"
#include "engine/sql/parse.h"
#include "engine/sql/tokens.h"

namespace silt::engine {
namespace {

using duckdb::ExpressionClass;
using duckdb::ParsedExpression;
using duckdb::ParsedExpressionIterator;
using duckdb::QueryNode;
using duckdb::QueryNodeType;
using duckdb::TableReferenceType;

std::optional<std::string> TextOf(const ParsedExpression& expression) {
  if (expression.GetExpressionClass() != ExpressionClass::CONSTANT) {
    return std::nullopt;
  }
  return expression.Cast<duckdb::ConstantExpression>().GetLiteral().ToValue().ToString();
}

// Of a function, or of a column that is not qualified.
std::string BareName(const ParsedExpression& expression) {
  if (expression.GetExpressionClass() == ExpressionClass::FUNCTION) {
    return CalledName(expression);
  }
  const bool is_column = expression.GetExpressionClass() == ExpressionClass::COLUMN_REF &&
                         !expression.Cast<duckdb::ColumnRefExpression>().IsQualified();
  return is_column ? Lower(ColumnName(expression)) : "";
}

bool IsClockCall(const ParsedExpression& expression) {
  const std::string name = BareName(expression);
  if (name == "age" && expression.GetExpressionClass() == ExpressionClass::FUNCTION) {
    return expression.Cast<duckdb::FunctionExpression>().GetArguments().size() == 1;
  }
  return ReadsClock(name) && (expression.GetExpressionClass() == ExpressionClass::FUNCTION ||
                              name.starts_with("current_") || name.starts_with("local"));
}

bool Contains(const ParsedExpression& expression,
              const std::function<bool(const ParsedExpression&)>& test) {
  bool found = test(expression);
  ParsedExpressionIterator::EnumerateChildren(
      expression, [&](const ParsedExpression& child) { found = found || Contains(child, test); });
  return found;
}

Operand OperandOf(const ParsedExpression& expression) {
  if (expression.GetExpressionClass() == ExpressionClass::CAST) {
    const auto& cast = expression.Cast<duckdb::CastExpression>();
    Operand operand = OperandOf(cast.Child());
    operand.cast = Upper(ReplaceAll(cast.TargetType().ToString(), "\"", ""));
    return operand;
  }
  if (expression.GetExpressionClass() == ExpressionClass::FUNCTION &&
      BareName(expression) == "date_trunc") {
    const auto& arguments = expression.Cast<duckdb::FunctionExpression>().GetArguments();
    return {.reads_clock =
                !arguments.empty() && OperandOf(arguments.back().GetExpression()).reads_clock,
            .truncated_to =
                arguments.empty() ? "" : Lower(TextOf(arguments[0].GetExpression()).value_or(""))};
  }
  const auto is_column = [](const ParsedExpression& part) {
    return part.GetExpressionClass() == ExpressionClass::COLUMN_REF && !IsClockCall(part);
  };
  return {.column = is_column(expression) ? ColumnName(expression) : "",
          .reads_clock = Contains(expression, IsClockCall) && !Contains(expression, is_column)};
}

class Walker {
 public:
  Walker(std::string_view sql, QueryFacts& facts) : sql_(sql), facts_(facts) {}

  void Visit(QueryNode& node) {
    const size_t outer_ctes = ctes_.size();
    for (auto& [name, cte] : node.cte_map.map) {
      const size_t first_read = reads_.size();
      Visit(*cte->query_node);
      ctes_.push_back(Spelled(name));
      cte_reads_[Lower(ctes_.back())] = ReadsSince(first_read);
    }
    const auto visit = [this](duckdb::unique_ptr<ParsedExpression>& child) { Visit(*child); };
    if (node.type == QueryNodeType::SELECT_NODE) {
      VisitSelect(node.Cast<duckdb::SelectNode>());
    } else if (node.type == QueryNodeType::SET_OPERATION_NODE) {
      for (auto& child : node.Cast<duckdb::SetOperationNode>().children) {
        Visit(*child);
      }
    } else if (node.type == QueryNodeType::RECURSIVE_CTE_NODE) {
      auto& recursive = node.Cast<duckdb::RecursiveCTENode>();
      ctes_.push_back(Spelled(recursive.ctename));
      Visit(*recursive.left);
      Visit(*recursive.right);
    } else {
      facts_.has_hidden_input = true;
    }
    ParsedExpressionIterator::EnumerateQueryNodeModifiers(node, visit);
    ctes_.resize(outer_ctes);
  }

  void Visit(ParsedExpression& expression) {
    if (expression.GetExpressionClass() == ExpressionClass::SUBQUERY) {
      Visit(*expression.Cast<duckdb::SubqueryExpression>().Subquery()->node);
    }
    const std::string name = BareName(expression);
    if (expression.GetExpressionClass() == ExpressionClass::FUNCTION) {
      facts_.functions.insert(name);
      if (IsRandom(name) && !facts_.randomness) {
        facts_.randomness = name + "()";
      }
    }
    if (IsClockCall(expression) && !facts_.clock) {
      facts_.clock = name;
    }
    facts_.reads_time_of_day |=
        IsClockCall(expression) && name != "current_date" && name != "today";
    facts_.clock_calls += IsClockCall(expression) ? 1 : 0;
    if (is_in_where_) {
      NoteComparison(expression);
    }
    ParsedExpressionIterator::EnumerateChildren(expression,
                                                [this](ParsedExpression& child) { Visit(child); });
  }

 private:
  std::vector<TableName> ReadsSince(size_t first) const {
    return {reads_.begin() + static_cast<ptrdiff_t>(first), reads_.end()};
  }

  void NoteComparison(const ParsedExpression& expression) {
    using Type = duckdb::ExpressionType;
    const auto add = [&](const ParsedExpression& left, const ParsedExpression& right, bool less,
                         bool equal) {
      facts_.comparisons.push_back(
          {OperandOf(left), OperandOf(right), less, equal, LineOf(expression.GetQueryLocation())});
    };
    const Type type = expression.GetExpressionType();
    if (expression.GetExpressionClass() == ExpressionClass::BETWEEN) {
      const auto& between = expression.Cast<duckdb::BetweenExpression>();
      add(between.LowerBound(), between.Input(), true, true);
      add(between.Input(), between.UpperBound(), true, true);
    } else if (expression.GetExpressionClass() == ExpressionClass::COMPARISON) {
      const auto& test = expression.Cast<duckdb::ComparisonExpression>();
      if (type == Type::COMPARE_LESSTHAN || type == Type::COMPARE_LESSTHANOREQUALTO) {
        add(test.Left(), test.Right(), true, type != Type::COMPARE_LESSTHAN);
      } else if (type == Type::COMPARE_GREATERTHAN || type == Type::COMPARE_GREATERTHANOREQUALTO) {
        add(test.Right(), test.Left(), true, type != Type::COMPARE_GREATERTHAN);
      } else if (type == Type::COMPARE_EQUAL) {
        add(test.Left(), test.Right(), false, true);
        add(test.Right(), test.Left(), false, true);
      }
    }
  }

  void NoteOutput(const std::string& name, const ParsedExpression& value, int line,
                  const std::vector<TableName>& tables) {
    NamedOutput output{.name = name, .value = OperandOf(value), .line = line, .tables = tables};
    Contains(value, [&](const ParsedExpression& part) {
      output.clock_calls += IsClockCall(part) ? 1 : 0;
      if (part.GetExpressionClass() == ExpressionClass::COLUMN_REF) {
        output.columns.push_back(ColumnName(part));
      }
      return false;
    });
    facts_.outputs.push_back(std::move(output));
  }

  void NoteOutputs(const duckdb::SelectNode& select, const std::vector<TableName>& tables) {
    for (const auto& output : select.select_list) {
      const int line = LineOf(output->GetQueryLocation());
      if (output->HasAlias()) {
        NoteOutput(Spelled(output->GetAlias()), *output, line, tables);
      } else if (output->GetExpressionClass() == ExpressionClass::STAR) {
        const auto& star = output->Cast<duckdb::StarExpression>();
        for (const auto& [name, value] : star.ReplaceList()) {
          NoteOutput(Spelled(name), *value, line, tables);
        }
        for (const auto& [old, name] : star.RenameList()) {
          NoteOutput(Spelled(name), duckdb::ColumnRefExpression(old.column), line, tables);
        }
      }
      Contains(*output, [&](const ParsedExpression& part) {
        if (part.GetExpressionClass() == ExpressionClass::WINDOW) {
          facts_.gatherings.push_back(
              {part.Cast<duckdb::WindowExpression>().FunctionName() + "() OVER", tables, line});
        } else if (part.GetExpressionClass() == ExpressionClass::FUNCTION &&
                   IsCommonAggregate(BareName(part))) {
          facts_.gatherings.push_back(
              {ReplaceAll(BareName(part), "_star", "") + "()", tables, line});
        }
        return false;
      });
    }
    const int line = LineOf(select.select_list[0]->GetQueryLocation());
    if (!select.groups.group_expressions.empty()) {
      facts_.gatherings.push_back({"GROUP BY", tables, line});
    }
    if (select.qualify) {
      facts_.gatherings.push_back({"QUALIFY", tables, line});
    }
    for (const auto& modifier : select.modifiers) {
      if (modifier->type == duckdb::ResultModifierType::DISTINCT_MODIFIER) {
        facts_.gatherings.push_back({"DISTINCT", tables, line});
      }
    }
  }

  void VisitSelect(duckdb::SelectNode& select) {
    const size_t first_read = reads_.size();
    const bool was_in_where = std::exchange(is_in_where_, false);
    Visit(*select.from_table);
    NoteOutputs(select, ReadsSince(first_read));
    VisitAll(select.select_list);
    VisitAll(select.groups.group_expressions);
    for (auto* clause : {&select.where_clause, &select.having, &select.qualify}) {
      is_in_where_ = clause == &select.where_clause;
      if (*clause) {
        facts_.filters_rows = true;
        Visit(**clause);
      }
    }
    is_in_where_ = was_in_where;
  }

  void VisitAll(duckdb::vector<duckdb::unique_ptr<ParsedExpression>>& expressions) {
    for (auto& expression : expressions) {
      Visit(*expression);
    }
  }

  void Visit(duckdb::TableRef& table) {
    switch (table.type) {
      case TableReferenceType::BASE_TABLE:
        VisitName(table.Cast<duckdb::BaseTableRef>());
        break;
      case TableReferenceType::JOIN: {
        auto& join = table.Cast<duckdb::JoinRef>();
        facts_.filters_rows = true;
        Visit(*join.left);
        Visit(*join.right);
        if (join.condition) {
          Visit(*join.condition);
        }
        break;
      }
      case TableReferenceType::SUBQUERY:
        Visit(*table.Cast<duckdb::SubqueryRef>().subquery->node);
        break;
      case TableReferenceType::PIVOT:
        Visit(*table.Cast<duckdb::PivotRef>().source);
        VisitAll(table.Cast<duckdb::PivotRef>().aggregates);
        break;
      case TableReferenceType::EXPRESSION_LIST:
        for (auto& row : table.Cast<duckdb::ExpressionListRef>().values) {
          VisitAll(row);
        }
        break;
      case TableReferenceType::TABLE_FUNCTION:
        VisitCall(table.Cast<duckdb::TableFunctionRef>());
        break;
      case TableReferenceType::SHOW_REF:
        if (const auto& query = table.Cast<duckdb::ShowRef>().query) {
          Visit(*query);
        }
        break;
      default:
        break;
    }
  }

  void VisitName(const duckdb::BaseTableRef& table) {
    TableName name = Spelled(table.GetQualifiedName().Path());
    std::erase(name, "");
    if (ContainsIgnoreCase(ctes_, name.back()) && (name.size() == 1 || name[0] == "recurring")) {
      std::ranges::copy(cte_reads_[Lower(name.back())], std::back_inserter(reads_));
      return;
    }
    if (name.size() == 1 && name[0].find('.') != std::string::npos) {
      facts_.files.push_back(name[0]);
    } else {
      reads_.push_back(name);
      facts_.tables.push_back({std::move(name), LineOf(table.query_location)});
    }
  }

  void VisitCall(duckdb::TableFunctionRef& table) {
    Visit(*table.function);
    const auto& call = table.function->Cast<duckdb::FunctionExpression>();
    const std::string name = CalledName(call);
    const auto first =
        call.GetArguments().empty() ? std::nullopt : TextOf(call.GetArguments()[0].GetExpression());
    if (first && (name.starts_with("read_") || name == "parquet_scan" || name == "glob")) {
      facts_.files.push_back(*first);
    } else if (first && (name == "table_changes" || name == "query_table")) {
      facts_.tables.push_back({TokenReader(*first).DottedName(), LineOf(table.query_location)});
    } else if (!IsRowGenerator(name)) {
      facts_.table_functions.insert(name);
    }
  }

  int LineOf(duckdb::optional_idx location) const {
    return location.IsValid() ? LineAt(sql_, location.GetIndex()) : 1;
  }

  std::string_view sql_;
  QueryFacts& facts_;
  bool is_in_where_ = false;
  std::vector<std::string> ctes_;
  // Each use of a table so far, also by way of a common table expression.
  std::vector<TableName> reads_;
  std::map<std::string, std::vector<TableName>> cte_reads_;
};

void AddToSelectLists(QueryNode& node, const std::vector<std::string>& names) {
  if (node.type == QueryNodeType::SET_OPERATION_NODE) {
    for (auto& child : node.Cast<duckdb::SetOperationNode>().children) {
      AddToSelectLists(*child, names);
    }
  } else if (node.type == QueryNodeType::SELECT_NODE) {
    auto& select = node.Cast<duckdb::SelectNode>();
    const auto is_distinct = [](const auto& modifier) {
      return modifier->type == duckdb::ResultModifierType::DISTINCT_MODIFIER;
    };
    if (select.aggregate_handling == duckdb::AggregateHandling::FORCE_AGGREGATES ||
        std::ranges::any_of(select.modifiers, is_distinct)) {
      throw SqlError("more columns would change which rows are grouped", "", std::nullopt);
    }
    for (const std::string& name : names) {
      select.select_list.push_back(ColumnNamed(name));
    }
  }
}

}  // namespace

void QueryFacts::Include(const QueryFacts& other, std::optional<int> line) {
  for (const TableUse& use : other.tables) {
    tables.push_back({use.name, line.value_or(use.line)});
  }
  files.insert(files.end(), other.files.begin(), other.files.end());
  has_hidden_input = has_hidden_input || other.has_hidden_input;
  functions.insert(other.functions.begin(), other.functions.end());
  table_functions.insert(other.table_functions.begin(), other.table_functions.end());
  clock_calls += line ? other.clock_calls : 0;
  reads_time_of_day |= other.reads_time_of_day;
  clock = clock ? clock : other.clock;
  randomness = randomness ? randomness : other.randomness;
  normal_form += other.normal_form;
}

QueryFacts AnalyzeMacro(std::string_view statement, std::string& name) {
  const std::string sql = ToDuckDbSql(statement);
  const auto info = ParseMacro(sql);
  name = Lower(Spelled(info->GetQualifiedName().Name()));
  QueryFacts facts{.normal_form = NormalForm(sql)};
  Walker walker(sql, facts);
  for (const auto& overload : info->macros) {
    if (overload->type == duckdb::MacroType::TABLE_MACRO) {
      walker.Visit(*overload->Cast<duckdb::TableMacroFunction>().query_node);
    } else {
      walker.Visit(*overload->Cast<duckdb::ScalarMacroFunction>().expression);
    }
  }
  return facts;
}

QueryFacts AnalyzeQuery(std::string_view query) {
  const std::string sql = ToDuckDbSql(query);
  QueryFacts facts{.normal_form = NormalForm(sql)};
  Walker(sql, facts).Visit(*ParseOneQuery(sql)->node);
  return facts;
}

std::string AddOutputColumns(std::string_view query, const std::vector<std::string>& names) {
  const auto statement = ParseOneQuery(ToDuckDbSql(query));
  AddToSelectLists(*statement->node, names);
  return statement->ToString();
}

}  // namespace silt::engine
