#include "run/checking/source_lookups.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "run/executing/key_guard.h"

namespace silt::run {
namespace {

std::vector<std::string> OwnNames(const project::Model& model) {
  std::vector<std::string> names = {std::string(project::kThisPlaceholder)};
  for (const engine::TableName& spelling : engine::Spellings(model.name)) {
    names.push_back(Join(spelling, "."));
  }
  return names;
}

}  // namespace

engine::JoinTrace FindLookups(const project::Model& model) {
  const engine::QueryFacts& facts = model.facts;
  if (!model.source || model.function ||
      (facts.tables.empty() && facts.files.empty() && facts.table_functions.empty())) {
    return {};
  }
  engine::JoinTrace trace =
      engine::TraceJoins(project::ExpandBatchMacros(model.query, {.is_incremental = true}),
                         {std::string(project::kSourcePlaceholder), OwnNames(model)});
  for (std::optional<int>* line : {&trace.inner_line, &trace.outer_line}) {
    *line = *line ? std::optional(**line + model.query_line - 1) : std::nullopt;
  }
  return trace;
}

SourceLookups::SourceLookups(engine::Session& session, const Step& step, project::Bindings bindings,
                             schema::Schema columns, bool has_metadata)
    : session_(session),
      step_(step),
      bindings_(std::move(bindings)),
      columns_(std::move(columns)),
      has_metadata_(has_metadata) {
  session_.SetClock(bindings_.now_micros);
}

schema::Schema SourceLookups::VisibleColumns() const {
  return {columns_.begin(), columns_.end() - (has_metadata_ ? 1 : 0)};
}

std::string SourceLookups::WithMetadata(const std::string& source) const {
  return has_metadata_ ? fmt::format("(SELECT *, _metadata FROM {})", source) : source;
}

engine::Relation SourceLookups::AsSource(const std::string& rows, bool with_ids) const {
  schema::Schema visible = VisibleColumns();
  if (with_ids) {
    visible.push_back({engine::kRowIdColumn, {schema::TypeId::kLong}});
  }
  return session_.AsSource({"FROM " + rows}, visible, has_metadata_);
}

engine::JoinTrace SourceLookups::Trace(const engine::Relation& source) const {
  project::Bindings bindings = bindings_;
  bindings.source = source.sql();
  const auto binds = [this](const std::string& query) {
    try {
      return !session_.Describe(query).empty();
    } catch (const engine::SqlError&) {
      return false;
    }
  };
  const std::string query = project::ExpandBatchMacros(step_.model.query, bindings);
  session_.Describe(query);
  engine::JoinTrace trace = engine::TraceJoins(
      query, {ReplaceAll(source.sql(), "\"", ""), OwnNames(step_.model), has_metadata_, binds});
  if (!std::ranges::all_of(trace.unmatched, binds) || !binds(trace.emitted)) {
    step_.model.place.Fail(
        "silt cannot tell which rows of @source this query's joins turn away, so they could not "
        "wait for their match. Move the join into a model of its own, or set max_wait off to drop "
        "such rows.");
  }
  return trace;
}

bool SourceLookups::TurnsAnyAway(const std::string& rows) const {
  // Equal rows fare alike, so they may share an id.
  const engine::Relation source = AsSource(
      fmt::format("(SELECT *, (hash({}) >> 1)::BIGINT AS {} FROM {})",
                  engine::QuoteNames(schema::FieldNames(columns_)), engine::kRowIdColumn, rows),
      true);
  return std::ranges::any_of(Trace(source).unmatched, [this](const std::string& query) {
    return session_.QueryInteger(fmt::format("SELECT 1 FROM ({}) LIMIT 1", query)) != 0;
  });
}

SourceLookups::Fates SourceLookups::Follow(const std::string& rows) const {
  const engine::Relation source = AsSource(rows, true);
  const engine::JoinTrace trace = Trace(source);
  std::string all = "SELECT 0::BIGINT AS id, false AS is_partial WHERE false";
  for (const std::string& query : trace.unmatched) {
    all += fmt::format(" UNION ALL ({})", query);
  }
  const engine::Relation unmatched = session_.Materialize(
      fmt::format("SELECT id AS {}, bool_or(is_partial) AS is_partial FROM ({}) GROUP BY 1",
                  engine::kRowIdColumn, all));
  Fates fates;
  fates.emitted = session_.Materialize(trace.emitted);
  const auto select = [&](const char* join, const char* condition) {
    return session_.Materialize(
        fmt::format("SELECT {0} FROM {1} {2} JOIN {3} USING ({0}) WHERE {4}", engine::kRowIdColumn,
                    unmatched.sql(), join, fates.emitted.sql(), condition));
  };
  fates.waiting = select("ANTI", "true");
  fates.partial = select("SEMI", "is_partial");
  return fates;
}

std::map<std::string, engine::ColumnOrigin> SourceLookups::TraceOutputs() const {
  std::vector<std::string> nulls;
  for (const schema::Field& column : columns_) {
    nulls.push_back(engine::Cast("NULL", column.type) + " AS " + engine::QuoteName(column.name));
  }
  const engine::Relation source = AsSource(fmt::format("(SELECT {})", Join(nulls, ", ")), false);
  project::Bindings bindings = bindings_;
  bindings.source = source.sql();
  return run::TraceOutputs(session_, step_, bindings, VisibleColumns());
}

}  // namespace silt::run
