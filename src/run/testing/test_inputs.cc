#include "run/testing/test_inputs.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "run/planning/through_views.h"
#include "run/testing/given_source.h"
#include "table/keys.h"

namespace silt::run {
namespace {

// The query's rows with these columns first, of which those that it lacks are NULL.
std::string WithNullColumns(engine::Session& session, const std::string& query,
                            const schema::Schema& columns) {
  const schema::Schema given = session.Describe(query);
  std::vector<std::string> outputs;
  for (const schema::Field& column : columns) {
    const std::string name = engine::QuoteName(column.name);
    if (column.name != kNoGivenColumn) {
      outputs.push_back((schema::FindField(given, column.name) != nullptr
                             ? name
                             : engine::Cast("NULL", column.type)) +
                        " AS " + name);
    }
  }
  for (const schema::Field& column : given) {
    if (schema::FindField(columns, column.name) == nullptr && column.name != kNoGivenColumn) {
      outputs.push_back(engine::QuoteName(column.name));
    }
  }
  return outputs.empty()
             ? query
             : fmt::format("SELECT {} FROM {}", Join(outputs, ", "), engine::Enclose(query));
}

}  // namespace

std::optional<engine::TableName> TestInputs::TableNamed(const std::string& name,
                                                        const project::Place& place) const {
  // A table may be named with a catalog before it, as SQLMesh does.
  const std::string plain = Lower(ReplaceAll(ReplaceAll(name, "\"", ""), "`", ""));
  const auto is_named = [&](const engine::TableName& table) {
    return std::ranges::any_of(engine::Spellings(table), [&](const engine::TableName& spelling) {
      const std::string dotted = Lower(Join(spelling, "."));
      return plain == dotted || (spelling.size() == 2 && plain.ends_with("." + dotted));
    });
  };
  std::vector<engine::TableName> read;
  ThroughViews(project_.pipeline(), step_, [&](const Step& each) {
    std::ranges::transform(each.model.facts.tables, std::back_inserter(read),
                           &engine::TableUse::name);
    return "";
  });
  std::vector<std::string> known = {};
  if (step_.source) {
    known.emplace_back("source");
    if (plain == "source" || plain == "@source") {
      return std::nullopt;
    }
  }
  if (step_.model.self_line) {
    read.push_back(step_.model.name);
  }
  if (const auto found = std::ranges::find_if(read, is_named); found != read.end()) {
    return *found;
  }
  if (step_.source &&
      std::ranges::any_of(step_.source->inputs(), is_named, &engine::TableUse::name)) {
    return std::nullopt;
  }
  std::ranges::transform(read, std::back_inserter(known), engine::DisplayName);
  throw Error("{}: {} does not read {}. {}", place.ToString(), step_.model.DisplayName(), name,
              known.empty() ? "It reads no table." : Suggest(name, known));
}

std::vector<engine::TableName> TestInputs::TablesOf(const project::UnitTest& test) const {
  std::set<engine::TableName> tables;
  for (const project::TestBatch& batch : test.batches) {
    for (const auto& [name, rows] : batch.inputs) {
      if (const auto table = TableNamed(name, rows.place)) {
        tables.insert(*table);
      }
    }
  }
  return {tables.begin(), tables.end()};
}

// The input's own model tells its columns, and those of their types that rest on no guess.
std::string TestInputs::QueryOf(const std::optional<engine::TableName>& table,
                                const project::TestRows& rows) {
  const bool is_streamed = !table && !step_.source->inputs().empty();
  const Step* model =
      table || is_streamed
          ? project_.pipeline().Find(table ? *table : step_.source->inputs()[0].name)
          : nullptr;
  schema::Schema columns = model != nullptr ? lineage_.Of(*model).columns : schema::Schema();
  TypeHints hints;
  for (schema::Field& column : columns) {
    const auto is_cast = [&](const engine::NamedOutput& output) {
      return EqualsIgnoreCase(output.name, column.name) && !output.value.cast.empty();
    };
    if (!lineage_.Of(*model).has_known_types &&
        std::ranges::none_of(model->model.facts.outputs, is_cast)) {
      column.type = {};
    } else if (column.type.id != schema::TypeId::kVoid) {
      hints[Lower(column.name)] = engine::SqlType(column.type);
    }
  }
  return WithNullColumns(project_.session(), QueryOfRows(project_.session(), rows, hints), columns);
}

// A row that says nothing else is an insert, and comes after those before it.
std::string TestInputs::AsChangeRows(const std::string& query) {
  const std::string all = WithNullColumns(project_.session(), query,
                                          {{table::kChangeTypeColumn}, {table::kSequenceColumn}});
  const std::string rows = fmt::format(
      "SELECT * EXCLUDE ({0}, {1}), coalesce({0}, '{2}') AS {0}, coalesce({1}, {3} + 2 * "
      "row_number() OVER ())::BIGINT AS {1} FROM ({4})",
      table::kChangeTypeColumn, table::kSequenceColumn, table::kInsert, sequence_, all);
  sequence_ = std::max(sequence_, project_.session().QueryInteger(fmt::format(
                                      "SELECT max({}) FROM ({})", table::kSequenceColumn, rows)));
  return rows;
}

std::string TestInputs::Merged(const engine::TableName& table, const project::TestRows& rows,
                               const std::string& query) const {
  const Step* model = project_.pipeline().Find(table);
  const project::KindTraits traits = (model != nullptr ? *model : step_).kind->traits();
  // A keyed model without a source takes each run's input for the state of its keys.
  const bool is_whole = model != nullptr
                            ? !traits.stores_rows() || traits.replaces_table() ||
                                  traits.mirrors_query() || traits.deletes_missing
                            : traits.is_keyed() && !step_.source && !step_.uses_intervals();
  if (!tables_.contains(table) || rows.replaces.value_or(is_whole)) {
    return query;
  }
  const bool is_by_key = model != nullptr && traits.mirrors_source() && !rows.replaces &&
                         !model->kind->key_columns().empty();
  const std::string is_kept =
      is_by_key ? fmt::format("NOT EXISTS (FROM ({}) later WHERE {})", query,
                              table::SameKey(model->kind->key_columns(), "earlier", "later"))
                : "true";
  return fmt::format("FROM ({}) earlier WHERE {} UNION ALL BY NAME FROM ({})", tables_.at(table),
                     is_kept, query);
}

void TestInputs::Add(const project::TestBatch& batch) {
  source_.reset();
  for (const auto& [name, rows] : batch.inputs) {
    const std::optional<engine::TableName> table = TableNamed(name, rows.place);
    const std::string query = QueryOf(table, rows);
    if (table) {
      tables_[*table] = Merged(*table, rows, query);
    } else {
      source_ = step_.source->gives_change_rows() ? AsChangeRows(query) : query;
    }
  }
}

std::shared_ptr<void> TestInputs::Install(engine::Session& session,
                                          const std::vector<engine::TableName>& tables,
                                          const QueryMaker& query) {
  const auto shadows = std::make_shared<std::vector<std::shared_ptr<void>>>();
  std::vector<std::string*> inputs;
  for (const engine::TableName& table : tables) {
    // One that is first given by a later batch has no rows until then.
    inputs.push_back(&tables_.try_emplace(table, QueryOf(table, {})).first->second);
  }
  if (source_) {
    inputs.push_back(&*source_);
  }
  const auto binds = [&] {
    shadows->clear();
    for (const auto& [table, rows] : tables_) {
      shadows->push_back(session.warehouse().Shadow(table, rows));
    }
    try {
      const engine::Relation source =
          source_ ? GivenAsSource(session, *source_) : engine::Relation();
      session.Describe(query(source.sql()));
      return true;
    } catch (const engine::SqlError&) {
      return false;
    }
  };
  schema::Schema given;
  for (const std::string* input : inputs) {
    std::ranges::move(session.Describe(*input), std::back_inserter(given));
  }
  for (size_t i = 0; !binds() && i < inputs.size(); ++i) {
    const std::string rows = *inputs[i];
    const auto use = [&](const schema::Schema& columns) {
      *inputs[i] = WithNullColumns(session, rows, columns);
      return binds();
    };
    const schema::Schema own = session.Describe(rows);
    use(WithNeededColumns(own, query("source"), given, use).value_or(own));
  }
  return shadows;
}

}  // namespace silt::run
