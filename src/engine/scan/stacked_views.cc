#include "engine/scan/stacked_views.h"

#include "duckdb/parser/expression/subquery_expression.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/tableref/basetableref.hpp"
#include "engine/sql/parse.h"
#include "engine/sql/tokens.h"

namespace silt::engine {
namespace {

void CollectTables(duckdb::QueryNode& node, std::set<duckdb::BaseTableRef*>& tables) {
  using duckdb::ParsedExpressionIterator;
  std::function<void(duckdb::ParsedExpression&)> visit = [&](duckdb::ParsedExpression& value) {
    if (value.GetExpressionClass() == duckdb::ExpressionClass::SUBQUERY) {
      CollectTables(*value.Cast<duckdb::SubqueryExpression>().SubqueryMutable()->node, tables);
    }
    ParsedExpressionIterator::EnumerateChildren(value, visit);
  };
  ParsedExpressionIterator::EnumerateQueryNodeChildren(
      node, [&](duckdb::unique_ptr<duckdb::ParsedExpression>& value) { visit(*value); },
      [&](duckdb::TableRef& table) {
        if (table.type == duckdb::TableReferenceType::BASE_TABLE) {
          tables.insert(&table.Cast<duckdb::BaseTableRef>());
        }
      });
}

TableName NameOfTable(const duckdb::BaseTableRef& table) {
  TableName name = Spelled(table.GetQualifiedName().Path());
  std::erase(name, "");
  return name;
}

// Whether the query needs the table under its own name, since that may also be a CTE's, or since
// only its schema tells it from another table or from a column.
bool MustStayNamed(const duckdb::BaseTableRef& table, const std::set<duckdb::BaseTableRef*>& tables,
                   const std::vector<Token>& tokens) {
  const TableName name = NameOfTable(table);
  int qualified_tables = 0;
  for (const duckdb::BaseTableRef* other : tables) {
    if (const TableName theirs = NameOfTable(*other);
        EqualsIgnoreCase(theirs.back(), name.back())) {
      qualified_tables += theirs.size() > 1 ? 1 : 0;
      if (table.alias.empty() && other->alias.empty() && theirs != name) {
        return true;
      }
    }
  }
  for (size_t i = 1; i + 1 < tokens.size(); ++i) {
    if (!tokens[i].IsName() || !EqualsIgnoreCase(tokens[i].Value(), name.back())) {
      continue;
    }
    const bool may_define_cte =
        tokens[i + 1].Is("(") ||
        (tokens[i + 1].Is("AS") && tokens[i + 2].IsAny({"(", "NOT", "MATERIALIZED"}));
    if (tokens[i - 1].Is(".") ? table.alias.empty() && --qualified_tables < 0
                              : may_define_cte && name.size() == 1) {
      return true;
    }
  }
  return false;
}

class ViewStack {
 public:
  explicit ViewStack(Client& client) : client_(client) {}

  duckdb::unique_ptr<duckdb::SelectStatement> Parse(const std::string& query) {
    // A CTE that is read twice is computed whole, before the filters of its readers. So views are
    // shared only where planning would take long, and then only those that are deep themselves.
    constexpr double kMostUses = 128;
    constexpr double kMostUsesInUnshared = 8;
    View& top = views_[Add(query)];
    if (top.uses <= kMostUses) {
      return std::move(top.statement);
    }
    auto whole = ParseOneQuery("FROM " + CteName(views_.size() - 1));
    for (size_t i = 0; i < views_.size(); ++i) {
      if (views_[i].uses <= kMostUsesInUnshared) {
        continue;
      }
      for (const auto& [table, below] : views_[i].reads) {
        if (views_[below].uses > kMostUsesInUnshared) {
          table->alias = table->alias.empty() ? table->Table() : table->alias;
          table->SetQualifiedName(duckdb::QualifiedName(duckdb::Identifier(CteName(below))));
        }
      }
      auto cte = duckdb::make_uniq<duckdb::CommonTableExpressionInfo>();
      cte->query_node = std::move(views_[i].statement->node);
      whole->node->cte_map.map[duckdb::Identifier(CteName(i))] = std::move(cte);
    }
    return whole;
  }

 private:
  struct View {
    duckdb::unique_ptr<duckdb::SelectStatement> statement;
    std::vector<std::pair<duckdb::BaseTableRef*, size_t>> reads;  // With their places in views_.
    double uses = 0;  // Of views, if each were expanded wherever it is named.
  };

  static std::string CteName(size_t index) { return fmt::format("__silt_view_{}", index); }

  // Returns its place, which is after those of the views that it reads.
  size_t Add(const std::string& query) {
    const std::string sql = client_.Respell(query);
    View view{ParseOneQuery(sql)};
    std::set<duckdb::BaseTableRef*> tables;
    CollectTables(*view.statement->node, tables);
    const std::vector<Token> tokens = Tokenize(sql);
    for (duckdb::BaseTableRef* table : tables) {
      const auto below = table->at_clause ? std::nullopt : Find(NameOfTable(*table));
      if (below && !MustStayNamed(*table, tables, tokens)) {
        view.reads.emplace_back(table, *below);
        view.uses += 1 + views_[*below].uses;
      }
    }
    views_.push_back(std::move(view));
    return views_.size() - 1;
  }

  // Nothing for a table, and for a view that reads itself.
  std::optional<size_t> Find(const TableName& name) {
    const Warehouse& warehouse = client_.warehouse();
    if (std::ranges::none_of(Spellings(name),
                             [&](const auto& each) { return warehouse.HasView(each); })) {
      return std::nullopt;
    }
    const TableName stored = warehouse.Resolve(name);
    const auto [entry, is_new] = places_.try_emplace(Lower(DisplayName(stored)));
    if (const auto query = is_new ? warehouse.ViewQuery(stored) : std::nullopt) {
      entry->second = Add(*query);
    }
    return entry->second;
  }

  Client& client_;
  std::vector<View> views_;
  std::map<std::string, std::optional<size_t>> places_;
};

}  // namespace

duckdb::unique_ptr<duckdb::SelectStatement> ParseView(Client& client, const std::string& query) {
  return ViewStack(client).Parse(query);
}

}  // namespace silt::engine
