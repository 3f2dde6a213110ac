#include "spark/job.h"

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/dialect.h"
#include "engine/sql/quote.h"
#include "spark/staging.h"
#include "storage/path.h"
#include "table/evolution.h"

namespace silt::spark {
namespace {

// What the helper needs to translate `sql`, but for its tables.
Json QueryRequest(engine::Session& session, const project::Model& model, const std::string& sql,
                  int64_t now_micros) {
  Json macros = Json::object();
  for (const std::string& name : model.facts.functions) {
    if (session.HasMacro(name)) {
      Json& overloads = macros[name] = Json::array();
      for (const auto& overload : session.LookUpFunction(name).overloads) {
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
  Job(Helper& helper, engine::Session& session, const project::Model& model,
      const lake::TablePtr& target, bool reads_metadata)
      : helper_(helper),
        session_(session),
        model_(model),
        target_(target),
        reads_metadata_(reads_metadata),
        staging_(session, target) {}

  std::string Compute(const kinds::Rows& rows) override {
    schema::Schema columns = table::Storable(rows.columns);
    const lake::TablePtr staged = staging_.Empty(columns);
    AskFor(helper_, model_, Request("append", rows, staged, columns, {}));
    return "FROM " + Read(staged).sql();
  }

  int64_t Append(table::Change& change, const kinds::Rows& rows,
                 const std::vector<std::string>& sort_by) override {
    const lake::TablePtr staged = staging_.Like(change);
    AskFor(helper_, model_,
           Request("append", rows, staged, change.schema(), Order(change, sort_by)));
    return staging_.Adopt(change, staged, std::nullopt);
  }

  table::RowCounts Upsert(table::Change& change, const kinds::Rows& rows,
                          const table::UpsertRule& rule) override {
    session_.warehouse().RecordRead(*target_, lake::AnyFile);
    const lake::TablePtr staged = staging_.Like(change);
    const lake::TablePtr verdicts = staging_.Reserve();
    Json request = Request("upsert", rows, staged, change.schema(), Order(change, rule.keys));
    request["rule"] = {{"keys", rule.keys},
                       {"order_by", rule.order_by},
                       {"takes_change_rows", rule.takes_change_rows},
                       {"deletes_missing", rule.deletes_missing},
                       {"partition_columns", change.metadata().partition_columns}};
    request["verdicts"] = HadoopPath(verdicts->root());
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
  static Json Stored(const lake::TablePtr& table, int64_t version) {
    return {{"path", HadoopPath(table->root())}, {"version", version}};
  }

  std::vector<std::string> Order(const table::Change& change,
                                 const std::vector<std::string>& sort_by) const {
    std::vector<std::string> order = change.metadata().partition_columns;
    std::ranges::copy(model_.clustered_by.empty() ? sort_by : model_.clustered_by,
                      std::back_inserter(order));
    return order;
  }

  const engine::Relation& Read(const lake::TablePtr& staged) {
    const lake::SnapshotPtr snapshot = staged->Latest();
    if (!snapshot) {
      throw Error("what Spark wrote to {} is not there. Both must see the same files at this path.",
                  staged->root());
    }
    return held_.emplace_back(session_.Scan(engine::ScanSpec::Of(snapshot)));
  }

  Json Request(const char* task, const kinds::Rows& rows, const lake::TablePtr& output,
               const schema::Schema& schema, const std::vector<std::string>& order) {
    Json request = QueryRequest(session_, model_, rows.query, *rows.bindings.now_micros);
    tables_ = Json::object();
    AddTables(rows.query, rows.bindings.source);
    request.update({{"task", task},
                    {"tables", tables_},
                    {"columns", schema::SchemaToJson(table::Storable(rows.columns))},
                    {"output", HadoopPath(output->root())},
                    {"schema", schema::SchemaToJson(schema)},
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
      for (const schema::Field& column : session_.Describe("FROM " + sql)) {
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
    engine::Warehouse& warehouse = session_.warehouse();
    const engine::Origin origin = session_.OriginOf(name);
    if (origin.scan && Staging::CanMirror(*origin.scan)) {
      return Stored(staging_.Mirror(*origin.scan), 0);
    }
    if (origin.query && ReadsOnePlainScan(*origin.query)) {
      return {{"sql", *origin.query}};
    }
    if (const auto view = warehouse.ViewQuery(name); view && name[0] != "silt") {
      return {{"sql", engine::ToDuckDbSql(*view)}};
    }
    if (warehouse.HasTable(name) && warehouse.TableNamed(name)->can_share_files()) {
      const lake::SnapshotPtr snapshot = warehouse.Require(name);
      warehouse.RecordRead(*snapshot->table(), lake::AnyFile);
      return Stored(snapshot->table(), snapshot->version());
    }
    return Stored(staging_.Fill("FROM " + engine::QuoteTable(name)), 0);
  }

  bool ReadsOnePlainScan(const std::string& query) const {
    const std::vector<engine::TableUse> tables = engine::AnalyzeQuery(query).tables;
    const auto scan = tables.size() == 1 ? session_.OriginOf(tables[0].name).scan : nullptr;
    return scan && Staging::CanMirror(*scan);
  }

  table::RowsByFile RowsWith(const char* verdict, const table::Change& change,
                             const engine::Relation& verdicts) const {
    std::map<std::string, size_t> indexes;
    for (const schema::DataFile& file : change.base()->files()) {
      indexes.emplace(HadoopPath(target_->Locate(file)), indexes.size());
    }
    const std::string rows =
        fmt::format("FROM {} WHERE verdict = {}", verdicts.sql(), engine::QuoteText(verdict));
    Json files = Json::array();
    for (const engine::Row& row : session_.Query("SELECT DISTINCT file " + rows)) {
      const std::string uri = row[0].value_or("");
      const auto found = indexes.find(storage::Resolve("/", storage::PercentDecode(uri)));
      if (found == indexes.end()) {
        throw Error(
            "Spark has read {}, which is no file of {}. Both must reach the table by the same "
            "path.",
            uri, target_->root());
      }
      files.push_back({{"file", uri}, {"number", found->second}});
    }
    const schema::Schema columns = {{"file", {schema::TypeId::kString}},
                                    {"number", {schema::TypeId::kLong}}};
    return session_.CollectRows(
        fmt::format("SELECT number::UBIGINT, position FROM ({}) JOIN ({}) USING (file)", rows,
                    engine::RowsQuery(columns, files)));
  }

  Helper& helper_;
  engine::Session& session_;
  const project::Model& model_;
  lake::TablePtr target_;
  bool reads_metadata_;
  Staging staging_;
  Json tables_;
  std::vector<engine::Relation> held_;
};

}  // namespace

std::optional<std::string> WhyNotOnSpark(const project::Model& model,
                                         const project::KindTraits& traits,
                                         bool source_runs_on_spark) {
  if (!traits.runs_on_spark) {
    return fmt::format("Spark does not run the kind {}{}", model.kind.name(),
                       traits.only_appends() ? " with a unique_key" : "");
  }
  if (model.source && !source_runs_on_spark) {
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

std::unique_ptr<kinds::Delegate> MakeJob(Helper& helper, engine::Session& session,
                                         const project::Model& model, const lake::TablePtr& target,
                                         bool reads_metadata) {
  return std::make_unique<Job>(helper, session, model, target, reads_metadata);
}

void CheckTranslation(Helper& helper, engine::Session& session, const project::Model& model) {
  project::Bindings bindings = model.Bind(NowMicros());
  bindings.interval = TimeRange{0, kMicrosPerDay};
  bindings.is_incremental = true;
  Json request =
      QueryRequest(session, model, project::ExpandBatchMacros(model.query, bindings), NowMicros());
  request["task"] = "check";
  AskFor(helper, model, std::move(request));
}

}  // namespace silt::spark
