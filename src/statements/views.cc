// CREATE VIEW, ALTER VIEW and DROP VIEW.

#include "base/strings.h"
#include "engine/analysis/query_facts.h"
#include "engine/sql/quote.h"
#include "statements/statement.h"

namespace silt::statements {
namespace {

// `main.a` and `a` are one view, under whichever name it has.
engine::TableName ReadViewName(Statement& statement) {
  const engine::TableName name = statement.warehouse().Resolve(statement.DottedName());
  if (const auto fault = engine::NameFault(name)) {
    throw Error("{} cannot name a view: {}", engine::DisplayName(name), *fault);
  }
  if (statement.warehouse().IsModel(name)) {
    throw Error("{} is a model. Edit its file, or choose another name.", engine::DisplayName(name));
  }
  if (statement.warehouse().HasTable(name)) {
    throw Error("{} is a table, and no view", engine::DisplayName(name));
  }
  return name;
}

void CheckReadsNotItself(const engine::Warehouse& warehouse, const engine::ViewDefinition& view) {
  std::set<std::string> seen;
  for (std::vector<std::string> queries = {view.query}; !queries.empty();) {
    const engine::QueryFacts facts = engine::AnalyzeQuery(queries.back());
    queries.pop_back();
    for (const engine::TableUse& use : facts.tables) {
      const engine::TableName name = warehouse.Resolve(use.name);
      if (engine::StoredName(name) == engine::StoredName(view.name)) {
        throw Error("the view {} would read itself", engine::DisplayName(view.name));
      }
      if (const auto query = warehouse.ViewQuery(name);
          query && !engine::NameFault(name) && seen.insert(engine::StoredName(name)).second) {
        queries.push_back(*query);
      }
    }
  }
}

Outcome StoreView(Statement& statement, bool replaces) {
  engine::Warehouse& warehouse = statement.warehouse();
  const bool only_if_absent = !replaces && statement.Accept("IF NOT EXISTS");
  engine::ViewDefinition view{ReadViewName(statement)};
  const std::vector<std::string> columns =
      statement.Sees("(") ? statement.NameList() : std::vector<std::string>();
  statement.Expect("AS");
  view.query = statement.Until({});
  statement.ExpectEnd();
  if (!columns.empty()) {
    view.query = fmt::format("SELECT * FROM {} AS {}({})", engine::Enclose(view.query),
                             engine::QuoteName(view.name.back()), engine::QuoteNames(columns));
  }
  const std::optional<std::string> present = warehouse.ViewQuery(view.name);
  if (present && only_if_absent) {
    return {};
  }
  if (present && !replaces) {
    throw Error("{} exists already. Choose another name, or write CREATE OR REPLACE VIEW.",
                engine::DisplayName(view.name));
  }
  statement.session().Describe(view.query);
  CheckReadsNotItself(warehouse, view);
  if (present != view.query) {
    warehouse.stored_views().Store(view);
  }
  return {};
}

}  // namespace

Outcome CreateView(Statement& statement) {
  return StoreView(statement, false);
}

Outcome CreateOrReplaceView(Statement& statement) {
  return StoreView(statement, true);
}

Outcome AlterView(Statement& statement) {
  engine::Warehouse& warehouse = statement.warehouse();
  const engine::TableName name = ReadViewName(statement);
  statement.Expect("RENAME TO");
  const engine::TableName new_name = ReadViewName(statement);
  statement.ExpectEnd();
  const std::optional<std::string> query = warehouse.ViewQuery(name);
  if (!query) {
    warehouse.FailMissing(name);
  }
  if (warehouse.HasView(new_name)) {
    throw Error("{} exists already. Choose another name.", engine::DisplayName(new_name));
  }
  CheckReadsNotItself(warehouse, {new_name, *query});
  warehouse.stored_views().Store({new_name, *query});
  warehouse.stored_views().Drop(name);
  return {};
}

Outcome DropView(Statement& statement) {
  const bool may_be_absent = statement.Accept("IF EXISTS");
  const engine::TableName name = ReadViewName(statement);
  statement.Accept("CASCADE");
  statement.ExpectEnd();
  if (statement.warehouse().HasView(name)) {
    statement.warehouse().stored_views().Drop(name);
  } else if (!may_be_absent) {
    statement.warehouse().FailMissing(name);
  }
  return {};
}

}  // namespace silt::statements
