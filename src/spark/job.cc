#include "spark/job.h"

#include "base/clock.h"
#include "base/strings.h"
#include "engine/dialect.h"
#include "engine/quote.h"
#include "spark/staging.h"
#include "storage/path.h"
#include "table/evolution.h"

namespace silt::spark {
namespace {

// What the helper needs to translate `sql`, but for its tables.
Json QueryRequest(engine::Engine& engine, const project::Model& model, const std::string& sql,
                  int64_t now_micros) {
  Json macros = Json::object();
  for (const std::string& name : model.facts.functions) {
    if (engine.HasMacro(name)) {
      Json& overloads = macros[name] = Json::array();
      for (const auto& overload : engine.LookUpFunction(name).overloads) {
        overloads.push_back({{"parameters", overload.parameters}, {"body", overload.body}});
      }
    }
  }
  return {
      {"sql", engine::ToDuckDbSql(sql)}, {"macros", macros}, {"now", FormatIsoTime(now_micros)}};
}

Json AskFor(Helper& helper, const project::Model& model, Json request) {
  try {
    return helper.Ask(std::move(request));
  } catch (const Untranslatable& error) {
    project::Place{model.place.file, model.query_line}.Fail(fmt::format(
        "the query cannot run on Spark: {}. Write it another way, or use engine native.",
        error.what()));
  }
}

class Job final : public kinds::Delegate {
 public:
  Job(Helper& helper, engine::Engine& engine, const project::Model& model, const delta::Log& target,
      bool reads_metadata)
      : helper_(helper),
        engine_(engine),
        model_(model),
        target_(target),
        reads_metadata_(reads_metadata),
        staging_(engine, target) {}

  std::string Compute(const kinds::Rows& rows) override {
    delta::Schema columns = table::Storable(rows.columns);
    const delta::Log staged = staging_.Empty(columns);
    AskFor(helper_, model_, Request("append", rows, staged, columns, {}));
    return "FROM " + Read(staged).sql();
  }

  int64_t Append(table::Change& change, const kinds::Rows& rows,
                 const std::vector<std::string>& sort_by) override {
    const delta::Log staged = staging_.Like(change);
    AskFor(helper_, model_,
           Request("append", rows, staged, change.schema(), Order(change, sort_by)));
    return staging_.Adopt(change, staged, std::nullopt);
  }

  table::RowCounts Upsert(table::Change& change, const kinds::Rows& rows,
                          const table::UpsertRule& rule) override {
    engine_.warehouse().RecordRead(target_.root(), delta::AnyFile);
    const delta::Log staged = staging_.Like(change);
    const delta::Log verdicts = staging_.Reserve();
    Json request = Request("upsert", rows, staged, change.schema(), Order(change, rule.keys));
    request["rule"] = {{"keys", rule.keys},
                       {"order_by", rule.order_by},
                       {"takes_change_rows", rule.takes_change_rows},
                       {"deletes_missing", rule.deletes_missing},
                       {"partition_columns", change.metadata().partition_columns}};
    request["verdicts"] = HadoopPath(verdicts.root());
    request["target"] = change.has_rows() ? Stored(target_, change.base()->version()) : Json();
    const Json reply = AskFor(helper_, model_, std::move(request));
    table::RowCounts counts;
    if (change.has_rows()) {
      const engine::Relation found = Read(verdicts);
      const table::RowsByFile replaced = RowsWith("replace", change, found);
      const table::RowsByFile removed = RowsWith("remove", change, found);
      change.Supersede(replaced);
      change.Delete(removed);
      counts = {.updated = table::CountRows(replaced), .deleted = table::CountRows(removed)};
    }
    counts.inserted =
        staging_.Adopt(change, staged, Member<int64_t>(reply, "updated_version")) - counts.updated;
    counts.applied = counts.written() + (rule.deletes_missing ? 0 : counts.deleted);
    return counts;
  }

 private:
  static Json Stored(const delta::Log& log, int64_t version) {
    return {{"path", HadoopPath(log.root())}, {"version", version}};
  }

  std::vector<std::string> Order(const table::Change& change,
                                 const std::vector<std::string>& sort_by) const {
    std::vector<std::string> order = change.metadata().partition_columns;
    std::ranges::copy(model_.clustered_by.empty() ? sort_by : model_.clustered_by,
                      std::back_inserter(order));
    return order;
  }

  const engine::Relation& Read(const delta::Log& staged) {
    const delta::SnapshotPtr snapshot = staged.Latest();
    if (!snapshot) {
      throw Error("what Spark wrote to {} is not there. Both must see the same files at this path.",
                  staged.root());
    }
    return held_.emplace_back(engine_.Scan(engine::ScanSpec::Of(snapshot)));
  }

  Json Request(const char* task, const kinds::Rows& rows, const delta::Log& output,
               const delta::Schema& schema, const std::vector<std::string>& order) {
    Json request = QueryRequest(engine_, model_, rows.query, *rows.bindings.now_micros);
    tables_ = Json::object();
    AddTables(rows.query, rows.bindings.source);
    request.update({{"task", task},
                    {"tables", tables_},
                    {"columns", delta::SchemaToJson(table::Storable(rows.columns))},
                    {"output", HadoopPath(output.root())},
                    {"schema", delta::SchemaToJson(schema)},
                    {"order", order}});
    return request;
  }

  void AddTables(const std::string& query, const std::string& source) {
    for (const engine::TableUse& use : engine::AnalyzeQuery(query).tables) {
      const std::string key = Lower(Join(use.name, "."));
      if (tables_.contains(key)) {
        continue;
      }
      const std::string sql = engine::QuoteTable(use.name);
      Json table = reads_metadata_ && sql == source ? WithMetadata(sql) : Locate(use.name);
      for (const delta::Field& column : engine_.Describe("FROM " + sql)) {
        table["columns"].push_back({column.name, engine::SqlType(column.type)});
      }
      if (table.contains("sql")) {
        AddTables(table["sql"], source);
      }
      tables_[key] = std::move(table);
    }
  }

  // Spark's own _metadata would describe the staged files.
  Json WithMetadata(const std::string& source) {
    return Stored(staging_.Fill("SELECT *, _metadata AS __silt_metadata FROM " + source), 0);
  }

  // Where Spark finds a table. Rows that only silt can work out are written down for it.
  Json Locate(const engine::TableName& name) {
    engine::Warehouse& warehouse = engine_.warehouse();
    const engine::Origin origin = engine_.OriginOf(name);
    if (origin.scan && Staging::CanMirror(*origin.scan)) {
      return Stored(staging_.Mirror(*origin.scan), 0);
    }
    if (origin.query && ReadsOnePlainScan(*origin.query)) {
      return {{"sql", *origin.query}};
    }
    if (const auto view = warehouse.ViewQuery(name); view && name[0] != "silt") {
      return {{"sql", engine::ToDuckDbSql(*view)}};
    }
    if (warehouse.HasTable(name)) {
      const delta::SnapshotPtr snapshot = warehouse.Require(name);
      warehouse.RecordRead(snapshot->log().root(), delta::AnyFile);
      return Stored(snapshot->log(), snapshot->version());
    }
    return Stored(staging_.Fill("FROM " + engine::QuoteTable(name)), 0);
  }

  bool ReadsOnePlainScan(const std::string& query) const {
    const std::vector<engine::TableUse> tables = engine::AnalyzeQuery(query).tables;
    const auto scan = tables.size() == 1 ? engine_.OriginOf(tables[0].name).scan : nullptr;
    return scan && Staging::CanMirror(*scan);
  }

  table::RowsByFile RowsWith(const char* verdict, const table::Change& change,
                             const engine::Relation& verdicts) const {
    std::map<std::string, size_t> indexes;
    for (const delta::FileAction& file : change.base()->files()) {
      indexes.emplace(HadoopPath(target_.Locate(file)), indexes.size());
    }
    const std::string rows =
        fmt::format("FROM {} WHERE verdict = {}", verdicts.sql(), engine::QuoteText(verdict));
    Json files = Json::array();
    for (const engine::Row& row : engine_.Query("SELECT DISTINCT file " + rows)) {
      const std::string uri = row[0].value_or("");
      const auto found = indexes.find(storage::Resolve("/", storage::PercentDecode(uri)));
      if (found == indexes.end()) {
        throw Error(
            "Spark has read {}, which is no file of {}. Both must reach the table by the same "
            "path.",
            uri, target_.root());
      }
      files.push_back({{"file", uri}, {"number", found->second}});
    }
    const delta::Schema columns = {{"file", {delta::TypeId::kString}},
                                   {"number", {delta::TypeId::kLong}}};
    return engine_.CollectRows(
        fmt::format("SELECT number::UBIGINT, position FROM ({}) JOIN ({}) USING (file)", rows,
                    engine::RowsQuery(columns, files)));
  }

  Helper& helper_;
  engine::Engine& engine_;
  const project::Model& model_;
  delta::Log target_;
  bool reads_metadata_;
  Staging staging_;
  Json tables_;
  std::vector<engine::Relation> held_;
};

}  // namespace

std::optional<std::string> WhyNotOnSpark(const project::Model& model, const kinds::Traits& traits) {
  const std::string kind = model.kind.name();
  if (!ContainsIgnoreCase({"FULL", "APPEND", "INCREMENTAL_BY_UNIQUE_KEY",
                           "INCREMENTAL_BY_TIME_RANGE", "INCREMENTAL_BY_PARTITION"},
                          kind) ||
      traits.rejects_rows) {
    return fmt::format("Spark does not run the kind {}{}", kind,
                       kind == "APPEND" ? " with a unique_key" : "");
  }
  if (model.source && !ContainsIgnoreCase({"FILES", "STREAM", "CHANGES"}, model.source->name())) {
    return "Spark does not read the source " + model.source->name();
  }
  if (model.function) {
    return "Spark does not call a Python function";
  }
  if (model.source && model.source->Find("envelope") != nullptr) {
    return "Spark does not read an envelope";
  }
  return std::nullopt;
}

std::unique_ptr<kinds::Delegate> MakeJob(Helper& helper, engine::Engine& engine,
                                         const project::Model& model, const delta::Log& target,
                                         bool reads_metadata) {
  return std::make_unique<Job>(helper, engine, model, target, reads_metadata);
}

void CheckTranslation(Helper& helper, engine::Engine& engine, const project::Model& model) {
  project::Bindings bindings = model.Bind(NowMicros());
  bindings.interval = TimeRange{0, kMicrosPerDay};
  bindings.is_incremental = true;
  Json request =
      QueryRequest(engine, model, project::ExpandBatchMacros(model.query, bindings), NowMicros());
  request["task"] = "check";
  AskFor(helper, model, std::move(request));
}

}  // namespace silt::spark
