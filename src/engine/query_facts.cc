#include "engine/query_facts.h"

#include "base/strings.h"
#include "duckdb/parser/expression/list.hpp"
#include "duckdb/parser/parsed_data/create_type_info.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/query_node/list.hpp"
#include "duckdb/parser/statement/multi_statement.hpp"
#include "duckdb/parser/tableref/list.hpp"
#include "engine/dialect.h"
#include "engine/tokens.h"

namespace silt::engine {
namespace {

using duckdb::ExpressionClass;
using duckdb::ParsedExpression;
using duckdb::ParsedExpressionIterator;
using duckdb::QueryNode;
using duckdb::QueryNodeType;
using duckdb::TableReferenceType;

duckdb::unique_ptr<duckdb::SQLStatement> ParseOneQuery(const std::string& sql) {
  duckdb::Parser parser;
  try {
    parser.ParseQuery(sql);
  } catch (const std::exception& exception) {
    const duckdb::ErrorData error(exception);
    const auto position = error.ExtraInfo().find("position");
    const bool has_position = position != error.ExtraInfo().end();
    throw SqlError(error.RawMessage().substr(0, error.RawMessage().find("\nLINE ")), sql,
                   has_position ? ParseInteger(position->second).value_or(0) : 0);
  }
  if (parser.statements.size() == 1) {
    auto statement = std::move(parser.statements[0]);
    // A PIVOT comes with statements that find its columns.
    if (statement->type == duckdb::StatementType::MULTI_STATEMENT) {
      statement = std::move(statement->Cast<duckdb::MultiStatement>().statements.back());
    }
    if (statement->type == duckdb::StatementType::SELECT_STATEMENT) {
      return statement;
    }
  }
  throw SqlError("expected one query, such as SELECT ... FROM ...", sql, 0);
}

std::optional<std::string> TextOf(const ParsedExpression& expression) {
  if (expression.GetExpressionClass() != ExpressionClass::CONSTANT) {
    return std::nullopt;
  }
  return expression.Cast<duckdb::ConstantExpression>().value.ToString();
}

class Walker {
 public:
  Walker(std::string_view sql, QueryFacts& facts) : sql_(sql), facts_(facts) {}

  void Visit(QueryNode& node) {
    const size_t outer_ctes = ctes_.size();
    for (auto& [name, cte] : node.cte_map.map) {
      Visit(*cte->query->node);
      ctes_.push_back(name);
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
      ctes_.push_back(recursive.ctename);
      Visit(*recursive.left);
      Visit(*recursive.right);
    } else {
      facts_.has_hidden_input = true;
    }
    ParsedExpressionIterator::EnumerateQueryNodeModifiers(node, visit);
    ctes_.resize(outer_ctes);
  }

 private:
  void VisitSelect(duckdb::SelectNode& select) {
    Visit(*select.from_table);
    VisitAll(select.select_list);
    VisitAll(select.groups.group_expressions);
    for (auto* clause : {&select.where_clause, &select.having, &select.qualify}) {
      if (*clause) {
        Visit(**clause);
      }
    }
  }

  void VisitAll(duckdb::vector<duckdb::unique_ptr<ParsedExpression>>& expressions) {
    for (auto& expression : expressions) {
      Visit(*expression);
    }
  }

  void Visit(ParsedExpression& expression) {
    if (expression.GetExpressionClass() == ExpressionClass::SUBQUERY) {
      Visit(*expression.Cast<duckdb::SubqueryExpression>().subquery->node);
    }
    ParsedExpressionIterator::EnumerateChildren(expression,
                                                [this](ParsedExpression& child) { Visit(child); });
  }

  void Visit(duckdb::TableRef& table) {
    switch (table.type) {
      case TableReferenceType::BASE_TABLE:
        VisitName(table.Cast<duckdb::BaseTableRef>());
        break;
      case TableReferenceType::JOIN: {
        auto& join = table.Cast<duckdb::JoinRef>();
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
    TableName name = {table.catalog_name, table.schema_name, table.table_name};
    std::erase(name, "");
    if (ContainsIgnoreCase(ctes_, name.back()) && (name.size() == 1 || name[0] == "recurring")) {
      return;
    }
    if (name.size() == 1 && name[0].find('.') != std::string::npos) {
      facts_.files.push_back(name[0]);
    } else {
      facts_.tables.push_back({std::move(name), LineOf(table)});
    }
  }

  void VisitCall(duckdb::TableFunctionRef& table) {
    Visit(*table.function);
    const auto& call = table.function->Cast<duckdb::FunctionExpression>();
    const std::string name = Lower(call.function_name);
    const auto first = call.children.empty() ? std::nullopt : TextOf(*call.children[0]);
    if (first && (name.starts_with("read_") || name == "parquet_scan" || name == "glob")) {
      facts_.files.push_back(*first);
    } else if (first && (name == "table_changes" || name == "query_table")) {
      facts_.tables.push_back({TokenReader(*first).DottedName(), LineOf(table)});
    } else if (!ContainsIgnoreCase({"range", "generate_series", "unnest", "json_each", "json_tree"},
                                   name)) {
      facts_.has_hidden_input = true;
    }
  }

  int LineOf(const duckdb::TableRef& table) const {
    return table.query_location.IsValid() ? LineAt(sql_, table.query_location.GetIndex()) : 1;
  }

  std::string_view sql_;
  QueryFacts& facts_;
  std::vector<std::string> ctes_;
};

// From tokens rather than from DuckDB's printing of the query, which changes between releases.
std::string NormalForm(std::string_view sql) {
  std::string form;
  for (const Token& token : Tokenize(sql)) {
    const bool is_keyword =
        token.kind == TokenKind::kWord &&
        duckdb::Parser::IsKeyword(Lower(token.text)) != duckdb::KeywordCategory::KEYWORD_NONE;
    form.append(is_keyword ? Lower(token.text) : token.text).append(" ");
  }
  return form;
}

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
      select.select_list.push_back(duckdb::make_uniq<duckdb::ColumnRefExpression>(name));
    }
  }
}

}  // namespace

QueryFacts AnalyzeQuery(std::string_view query) {
  const std::string sql = ToDuckDbSql(query);
  QueryFacts facts{.normal_form = NormalForm(sql)};
  Walker(sql, facts).Visit(*ParseOneQuery(sql)->Cast<duckdb::SelectStatement>().node);
  return facts;
}

std::string AddOutputColumns(std::string_view query, const std::vector<std::string>& names) {
  const auto statement = ParseOneQuery(ToDuckDbSql(query));
  AddToSelectLists(*statement->Cast<duckdb::SelectStatement>().node, names);
  return statement->ToString();
}

}  // namespace silt::engine
