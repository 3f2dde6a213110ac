#include "run/checking/lineage.h"

#include "base/strings.h"
#include "engine/analysis/column_origin.h"
#include "engine/sql/quote.h"
#include "run/planning/through_views.h"
#include "table/evolution.h"

namespace silt::run {
namespace {

// Binds one model's query to stand-ins without rows, one for each table that it reads.
class ModelTracer {
 public:
  ModelTracer(Workspace& workspace, Lineage& lineage, const Step& step)
      : workspace_(workspace),
        session_(workspace.session()),
        lineage_(lineage),
        step_(step),
        table_(session_.warehouse().TableNamed(step.model.name)),
        bindings_(step.model.Bind(workspace.NowMicros())) {
    bindings_.interval = TimeRange{0, kMicrosPerDay};
  }

  ModelLineage Run() {
    schema::Schema stored = step_.model.columns;
    try {
      if (const lake::SnapshotPtr snapshot =
              step_.is_view() ? nullptr : session_.warehouse().Pinned(table_)) {
        table::AddMissingFields(stored, snapshot->schema());
      }
      if (step_.model.function) {
        throw Error("it is a Python function, whose columns cannot be traced");
      }
      Trace(stored);
      if (step_.model.facts.has_hidden_input) {
        result_.fault = "it reads something that its query does not name, as query() does";
      }
    } catch (const Error& error) {
      result_ = {.fault = error.what()};
    }
    result_.has_known_types = result_.has_known_types || !step_.model.columns.empty();
    // An incremental table keeps the columns that its query has given up.
    const project::KindTraits traits = step_.kind->traits();
    for (const schema::Field& column : stored) {
      schema::Field* own = schema::FindField(result_.columns, column.name);
      if (own != nullptr && (!result_.has_known_types || own->type.id == schema::TypeId::kVoid)) {
        own->type = column.type;
      } else if (own == nullptr &&
                 (result_.fault || (!traits.replaces_table() && !traits.mirrors_query()))) {
        result_.columns.push_back(column);
      }
    }
    return std::move(result_);
  }

 private:
  struct Input {
    engine::TableName name;
    schema::Schema columns;
    engine::Relation rows;
    std::shared_ptr<void> shadow;
  };

  void Trace(const schema::Schema& stored) {
    result_.has_known_types = true;
    for (const engine::TableUse& use : step_.model.facts.tables) {
      AddInput(use.name);
    }
    if (step_.source && !step_.source->inputs().empty()) {
      AddInput(step_.source->inputs()[0].name);
    }
    if (step_.model.self_line) {
      inputs_.push_back({step_.model.name, stored});
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      StandIn(i);
    }
    engine::Relation source = step_.source ? BindSource(stored) : engine::Relation();
    const auto unknown =
        std::ranges::find_if(inputs_, [](const Input& input) { return input.columns.empty(); });
    if (unknown != inputs_.end() && unknown->name != step_.model.name) {
      GuessColumnsOf(unknown - inputs_.begin());
    }
    // The types that are tried next say nothing of the outputs' own.
    result_.columns = session_.Describe(Query());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      TryTypes(inputs_[i].columns, [&] { StandIn(i); });
    }
    if (step_.source && !result_.has_known_types) {
      TryTypes(source_columns_, [&] { source = AsQuerySees(NoRows(source_columns_, "source")); });
    }
    TraceQuery();
    if (step_.model.batch_macros.contains("is_incremental") &&
        (!step_.model.self_line || !stored.empty())) {
      bindings_.is_incremental = true;
      TraceQuery();
    }
    if (!step_.model.columns.empty()) {
      result_.columns = step_.model.columns;
    }
    if (step_.source && step_.source->gives_change_rows() && step_.kind->traits().is_keyed()) {
      std::erase_if(result_.columns, [](const schema::Field& column) {
        return ContainsIgnoreCase({table::kChangeTypeColumn, table::kSequenceColumn}, column.name);
      });
    }
    result_.columns = step_.kind->TableColumns(result_.columns);
  }

  void AddInput(const engine::TableName& written) {
    const Step* model = workspace_.pipeline().Find(written);
    const engine::TableName name =
        model != nullptr ? model->model.name : session_.warehouse().Resolve(written);
    if (std::ranges::count(inputs_, name, &Input::name) == 0) {
      inputs_.push_back({name, lineage_.ColumnsOf(name)});
      result_.has_known_types &=
          model != nullptr ? lineage_.Of(*model).has_known_types : !inputs_.back().columns.empty();
    }
  }

  engine::Relation NoRows(schema::Schema columns, const std::string& name) const {
    // A query such as count(*) needs no column, but a table does.
    if (columns.empty()) {
      columns.push_back({kNoColumn});
    }
    return session_.Scan({.table = table_, .schema = std::move(columns)}, name);
  }

  void StandIn(size_t place) {
    Input& input = inputs_[place];
    input.shadow.reset();
    input.rows = NoRows(input.columns, std::to_string(place));
    input.shadow = session_.warehouse().Shadow(input.name, "FROM " + input.rows.sql());
  }

  std::string Query() const { return project::ExpandBatchMacros(step_.model.query, bindings_); }

  bool Binds() const {
    try {
      session_.Describe(Query());
      return true;
    } catch (const engine::SqlError&) {
      return false;
    }
  }

  schema::Schema ColumnsOfInputs() const {
    schema::Schema columns;
    for (const Input& input : inputs_) {
      columns.insert(columns.end(), input.columns.begin(), input.columns.end());
    }
    return columns;
  }

  // DuckDB replaces a call with an argument of the type NULL by a constant, which would end the
  // trace. So each column of an unknown type gets one with which the query binds. `apply` makes it
  // count.
  void TryTypes(schema::Schema& columns, const std::function<void()>& apply) const {
    using enum schema::TypeId;
    const schema::DataType list = schema::DataType::Array({kString});
    for (schema::Field& column : columns) {
      if (column.type.id != kVoid) {
        continue;
      }
      for (const schema::DataType& type : std::vector<schema::DataType>{
               {kLong}, {kString}, {kTimestampNtz}, {kBoolean}, list, {kVoid}}) {
        column.type = type;
        try {
          apply();
        } catch (const Error&) {
          continue;
        }
        if (Binds()) {
          break;
        }
      }
    }
  }

  void GuessColumnsOf(size_t place) {
    const auto use = [&](const schema::Schema& columns) {
      inputs_[place].columns = columns;
      StandIn(place);
      return Binds();
    };
    schema::Schema others = ColumnsOfInputs();
    others.insert(others.end(), source_columns_.begin(), source_columns_.end());
    use(WithNeededColumns({}, Query(), others, use).value_or(schema::Schema()));
  }

  // What the kind makes of the source's rows before the query sees them may have further columns.
  engine::Relation AsQuerySees(const engine::Relation& rows) {
    const auto outputs = [&](const engine::Relation& source) {
      bindings_.source = source.sql();
      return session_.Describe(Query());
    };
    const table::KindState state;
    const auto stage = step_.kind->Prepare({session_,
                                            table_,
                                            state,
                                            rows,
                                            *bindings_.now_micros,
                                            step_.reads_metadata(),
                                            true,
                                            {},
                                            outputs});
    const std::string seen = (stage ? stage->source : rows).sql();
    engine::Relation source = session_.StandIn(seen, session_.Describe("FROM " + seen));
    bindings_.source = source.sql();
    return source;
  }

  engine::Relation BindSource(const schema::Schema& stored) {
    const bool is_table = !step_.source->inputs().empty();
    std::optional<engine::Relation> sample = step_.Sample(session_, workspace_.ProgressOf(step_));
    source_columns_ = sample ? session_.Describe("FROM " + sample->sql()) : schema::Schema();
    if (!sample || schema::FindField(source_columns_, kNoColumn) != nullptr) {
      result_.has_known_types = false;
      std::erase_if(source_columns_,
                    [](const schema::Field& column) { return column.name == kNoColumn; });
      // What `*` has brought is known from the table.
      const schema::Schema others = ColumnsOfInputs();
      const engine::ColumnUse use = engine::ColumnUse::Of(Query());
      std::ranges::copy_if(
          stored, std::back_inserter(source_columns_), [&](const schema::Field& column) {
            const auto is_alias = [&](const engine::NamedOutput& output) {
              return EqualsIgnoreCase(output.name, column.name);
            };
            return !is_table && use.all_but && schema::FindField(others, column.name) == nullptr &&
                   std::ranges::none_of(step_.model.facts.outputs, is_alias);
          });
      const auto binds = [&](const schema::Schema& columns) {
        try {
          const engine::Relation source = AsQuerySees(NoRows(columns, "source"));
          return Binds();
        } catch (const Error&) {
          return false;
        }
      };
      source_columns_ =
          WithNeededColumns(source_columns_, Query(), others, binds).value_or(source_columns_);
      sample = NoRows(source_columns_, "source");
    }
    // A kind that goes by event time names columns of the source, which the query need not read.
    const std::string options =
        step_.kind->traits().has_watermark() ? step_.model.kind.NormalForm() : "";
    for (const engine::Token& token : engine::Tokenize(options)) {
      if (token.IsName() && schema::FindField(source_columns_, token.Value()) != nullptr) {
        result_.conditions.insert(OfSource(token.Value()));
      }
    }
    return AsQuerySees(*sample);
  }

  ColumnRef OfSource(const std::string& name) const {
    const schema::Field* column = schema::FindField(source_columns_, name);
    const project::Option* time = step_.model.kind.Find("time_column");
    // The bounds of a window come from the time column.
    const std::string spelled = column != nullptr                        ? column->name
                                : time != nullptr && name != "_metadata" ? time->Names()[0]
                                                                         : name;
    if (!step_.source->inputs().empty()) {
      const engine::TableName table = step_.source->inputs()[0].name;
      const Step* model = workspace_.pipeline().Find(table);
      return {engine::DisplayName(model != nullptr ? model->model.name : table), spelled};
    }
    std::string label = step_.model.source->name();
    for (const char* option : {"table", "path", "topic"}) {
      if (const project::Option* place = step_.model.source->Find(option)) {
        label += " " + Redact(place->value());
      }
    }
    return {label, spelled, true};
  }

  void Take(const engine::QueryLineage::Columns& columns, std::set<ColumnRef>& refs) const {
    for (const auto& [relation, column] : columns) {
      const auto place = ParseInteger(relation);
      if (column == kNoColumn) {
        continue;
      }
      if (relation == "source") {
        refs.insert(OfSource(column));
      } else if (place) {
        const Input& input = inputs_.at(*place);
        const schema::Field* field = schema::FindField(input.columns, column);
        refs.insert({engine::DisplayName(input.name), field != nullptr ? field->name : column});
      }
    }
  }

  void TraceQuery() {
    const std::string query = Query();
    const engine::QueryLineage traced = engine::TraceLineage(session_.client(), query);
    if (traced.outputs.empty()) {
      throw Error("its columns depend on its rows, as those of a PIVOT do");
    }
    const schema::Schema columns = session_.Describe(query);
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].name == kNoColumn) {
        throw Error("it selects * from an input whose columns are unknown until it has run");
      }
      if (schema::FindField(result_.columns, columns[i].name) == nullptr) {
        result_.columns.push_back(columns[i]);
      }
      Take(traced.outputs[i], result_.feeds[Lower(columns[i].name)]);
    }
    Take(traced.conditions, result_.conditions);
  }

  static constexpr const char* kNoColumn = "__silt_unknown";

  Workspace& workspace_;
  engine::Session& session_;
  Lineage& lineage_;
  const Step& step_;
  lake::TablePtr table_;
  project::Bindings bindings_;
  std::vector<Input> inputs_;
  schema::Schema source_columns_;
  ModelLineage result_;
};

// Whether the query would still know which column it means: it joins USING the name, or never
// writes that without a table's.
bool MayBeInSeveralTables(const std::string& query, const std::string& name) {
  const std::vector<engine::Token> tokens = engine::Tokenize(query);
  bool is_in_using = false;
  bool is_bare = false;
  for (size_t i = 1; i < tokens.size(); ++i) {
    is_in_using = tokens[i - 1].Is("USING") || (is_in_using && !tokens[i].Closes());
    if (tokens[i].IsName() && EqualsIgnoreCase(tokens[i].Value(), name)) {
      if (is_in_using) {
        return true;
      }
      is_bare = is_bare || !tokens[i - 1].IsAny({".", "AS"});
    }
  }
  return !is_bare;
}

}  // namespace

std::string ColumnRef::ToString() const {
  return is_outside ? fmt::format("{} in {}", column, table) : fmt::format("{}.{}", table, column);
}

const ModelLineage& Lineage::Of(const Step& step) {
  if (!known_.contains(&step)) {
    known_[&step] = ModelTracer(workspace_, *this, step).Run();
  }
  return known_.at(&step);
}

std::vector<LineageEdge> Lineage::EdgesInto(const Step& step, bool with_conditions) {
  const ModelLineage& lineage = Of(step);
  std::vector<LineageEdge> edges;
  for (const schema::Field& column : lineage.columns) {
    const ColumnRef to{step.model.DisplayName(), column.name};
    const auto found = lineage.feeds.find(Lower(column.name));
    const std::set<ColumnRef> feeds =
        found != lineage.feeds.end() ? found->second : std::set<ColumnRef>();
    for (const ColumnRef& from : feeds) {
      edges.push_back({from, to});
    }
    for (const ColumnRef& from : lineage.conditions) {
      if (with_conditions && !feeds.contains(from)) {
        edges.push_back({from, to, true});
      }
    }
  }
  return edges;
}

schema::Schema Lineage::ColumnsOf(const engine::TableName& table) {
  if (const Step* step = workspace_.pipeline().Find(table)) {
    return Of(*step).columns;
  }
  engine::Session& session = workspace_.session();
  return session.warehouse().HasView(table) || session.warehouse().HasTable(table)
             ? session.Describe("FROM " + engine::QuoteTable(table))
             : schema::Schema();
}

std::optional<Lineage::ColumnsByTable> Lineage::ColumnsRead(const Step& step) {
  const Pipeline& pipeline = workspace_.pipeline();
  ColumnsByTable read;
  std::set<ColumnRef> used;
  bool is_known = true;
  const auto use = [&](const std::set<ColumnRef>& refs) { used.insert(refs.begin(), refs.end()); };
  // A view's conditions count whichever of its columns are read.
  ThroughViews(pipeline, step, [&](const Step& each) {
    is_known = is_known && !Of(each).fault && !each.model.facts.has_hidden_input;
    use(Of(each).conditions);
    for (const engine::TableUse& input : each.Inputs()) {
      read[Lower(engine::DisplayName(input.name))];
    }
    return "";
  });
  std::ranges::for_each(std::views::values(Of(step).feeds), use);
  for (std::set<ColumnRef> seen; !used.empty();) {
    const ColumnRef ref = std::move(used.extract(used.begin()).value());
    const Step* view = ref.is_outside ? nullptr : pipeline.Find(Split(ref.table, '.'));
    if (view == nullptr || !view->is_view()) {
      read[Lower(ref.table)].insert(Lower(ref.column));
    } else if (const auto& feeds = Of(*view).feeds;
               seen.insert(ref).second && feeds.contains(Lower(ref.column))) {
      use(feeds.at(Lower(ref.column)));
    }
  }
  return is_known ? std::optional(std::move(read)) : std::nullopt;
}

std::optional<schema::Schema> WithNeededColumns(
    schema::Schema known, const std::string& query, const schema::Schema& others,
    const std::function<bool(const schema::Schema&)>& binds) {
  if (binds(known)) {
    return known;
  }
  const size_t known_count = known.size();
  const engine::ColumnUse use = engine::ColumnUse::Of(query);
  for (const std::string& name : use.named) {
    if (schema::FindField(known, name) == nullptr &&
        (schema::FindField(others, name) == nullptr || MayBeInSeveralTables(query, name))) {
      known.push_back({name});
    }
  }
  if (!binds(known)) {
    return std::nullopt;
  }
  for (auto place = std::ssize(known) - 1; std::cmp_greater_equal(place, known_count); --place) {
    schema::Schema fewer = known;
    fewer.erase(fewer.begin() + place);
    if (binds(fewer)) {
      known = std::move(fewer);
    }
  }
  return known;
}

}  // namespace silt::run
