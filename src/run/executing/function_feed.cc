#include "run/executing/function_feed.h"

#include "base/ids.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "storage/path.h"
#include "table/source_partition.h"

namespace silt::run {
namespace {

class FunctionFeed final : public sources::FeedWrapper {
 public:
  FunctionFeed(Workspace& workspace, const Step& step, const sources::FeedRequest& request,
               std::unique_ptr<sources::Feed> feed)
      : FeedWrapper(std::move(feed)),
        workspace_(workspace),
        session_(workspace.session()),
        step_(step),
        target_(request.target),
        bindings_(request.bindings),
        kept_(request.progress.function.is_null() ? Json{{"state", Json::object()}}
                                                  : request.progress.function) {
    bindings_.is_incremental = request.progress.id != 0;
  }

  sources::Pending Preview() override {
    return step_.source ? feed_->Preview() : sources::Pending{true, "a call of its function"};
  }

  bool Next() override {
    is_called_ = false;
    if (!feed_->Next()) {
      return false;
    }
    const project::KindTraits traits = step_.kind->traits();
    if (!step_.model.facts.has_hidden_input || traits.replaces_table() || traits.deletes_missing ||
        !bindings_.is_incremental) {
      return true;
    }
    // Asking an API that has nothing new is not worth a commit.
    Rows();
    return next_["state"] != kept_["state"] || count_ != 0;
  }

  std::optional<engine::Relation> Rows() override {
    // A source may offer its batch anew, with other columns.
    if (step_.source || !std::exchange(is_called_, true)) {
      rows_.reset();
      count_ = 0;
      next_ = kept_;
      source_ = feed_->Rows();
      if (source_ && !feed_->is_tentative() &&
          !(bindings_.interval && bindings_.interval->empty())) {
        files_.clear();
        partitions().empty() ? Call() : CallByPartition();
      }
    }
    return rows_;
  }

  bool is_whole_table() const override { return false; }
  std::map<int64_t, bool> partitions() const override {
    return step_.kind->traits().has_watermark() ? feed_->partitions() : std::map<int64_t, bool>();
  }

  sources::BatchEnd Finish(table::Change& change, table::Progress& progress) override {
    sources::BatchEnd end = feed_->Finish(change, progress);
    if (!step_.source) {
      end.counts.read = count_.value_or(0);
    }
    progress.function = next_.is_null() ? kept_ : next_;
    return end;
  }

  void Acknowledge() override {
    kept_ = next_.is_null() ? kept_ : next_;
    bindings_.is_incremental = true;
    feed_->Acknowledge();
  }

  std::string Close() override {
    return step_.source ? feed_->Close() : count_ == 0 ? "its function gave no rows" : "";
  }

 private:
  // A watermark follows each partition, so it must be known which one a row comes from.
  void CallByPartition() {
    const engine::Relation all = *source_;
    const schema::Schema columns = session_.Describe("FROM " + all.sql());
    const engine::Relation held = session_.Materialize("SELECT *, _metadata FROM " + all.sql());
    const std::string partition = table::SourcePartitionSql(session_, all.sql(), columns);
    std::vector<std::string> parts;
    std::vector<engine::Relation> outputs;
    std::vector<engine::Row> numbers =
        session_.Query(fmt::format("SELECT DISTINCT {} FROM {} ORDER BY 1", partition, held.sql()));
    numbers.resize(std::max<size_t>(numbers.size(), 1), {"0"});
    for (const engine::Row& row : numbers) {
      const int64_t number = engine::IntegerOf(row[0]);
      source_ = session_.AsSource(
          {fmt::format("FROM {} WHERE {} = {}", held.sql(), partition, number)}, columns, true);
      rows_.reset();
      Call();
      if (rows_) {
        outputs.insert(outputs.end(), {*source_, *rows_});
        parts.push_back(
            fmt::format("SELECT COLUMNS(lambda name: name <> '_metadata'), {{'partition': {}}} AS "
                        "_metadata FROM {}",
                        number, rows_->sql()));
      }
    }
    if (!parts.empty()) {
      const std::string query = Join(parts, " UNION ALL BY NAME ");
      rows_ = session_.AsSource(
          {query}, session_.Describe(fmt::format("SELECT * EXCLUDE (_metadata) FROM ({})", query)),
          true);
    }
  }

  void Call() {
    const std::string folder = storage::JoinPath(session_.ScratchFolder(), NewId());
    files_.emplace_back(nullptr, [&storage = session_.storage(), folder](void* /*nothing*/) {
      try {
        storage.RemoveFolder(folder);
      } catch (const Error&) {
        return;  // It goes with the engine.
      }
    });
    bindings_.source = source_ ? source_->sql() : "";
    session_.SetClock(bindings_.now_micros);
    const auto& interval = bindings_.interval;
    const Json reply = workspace_.python().Call(
        step_.model,
        {{"scratch", folder},
         {"state", next_["state"]},
         {"types", StoredTypes()},
         {"is_incremental", bindings_.is_incremental},
         {"now", bindings_.now_micros.value_or(0)},
         {"interval", interval ? Json{interval->start_micros, interval->end_micros} : Json()}},
        [&](const Json& question) { return Answer(question, folder); },
        [&] { return session_.is_cancelled(); });
    next_["state"] = reply.at("state");
    if (const auto sql = Member<std::string>(reply, "sql")) {
      rows_ = session_.Name({Expand(*sql)}, "rows");
      count_.reset();
    } else if (const std::vector<std::string> files = reply.at("files"); !files.empty()) {
      rows_ = session_.Name({"FROM " + engine::Session::ReadParquetFiles(files)}, "rows");
      count_ = session_.QueryInteger("SELECT count(*) FROM " + rows_->sql());
    } else if (kept_.contains("columns") || !step_.model.columns.empty()) {
      rows_ = session_.Scan({.table = session_.warehouse().TableNamed(step_.model.name),
                             .schema = kept_.contains("columns")
                                           ? schema::SchemaFromJson(kept_["columns"])
                                           : step_.model.columns});
    }
    if (rows_) {
      next_["columns"] = schema::SchemaToJson(session_.Describe("FROM " + rows_->sql()));
    } else if (next_["state"] != kept_["state"] && !bindings_.is_incremental) {
      throw Error(
          "the function changed its state before it gave a row, so there is no table to keep that "
          "with. Declare the table, as in columns={{\"id\": \"BIGINT\"}}.");
    }
  }

  // By the columns' names in lower case.
  Json StoredTypes() const {
    Json types = Json::object();
    engine::Warehouse& warehouse = session_.warehouse();
    if (const lake::SnapshotPtr snapshot = warehouse.Pinned(target_)) {
      for (const schema::Field& column : snapshot->schema()) {
        types[Lower(column.name)] = engine::SqlType(column.type);
      }
    }
    return types;
  }

  // A query that fails is an exception in the function. Any other failure ends the call.
  Json Answer(const Json& question, const std::string& folder) {
    if (question["asks"] == "variable") {
      return python::VariableFor(workspace_.config().variables, question);
    }
    try {
      const std::string query = Expand(question.at("sql"));
      const engine::Relation typed = session_.AsSource({query}, session_.Describe(query), false);
      const std::string file = storage::JoinPath(folder, NewId() + ".parquet");
      session_.WriteParquet("FROM " + typed.sql(), file);
      return {{"file", file}};
    } catch (const engine::SqlError& error) {
      if (feed_->InferFromWholeBatch()) {
        throw sources::BatchRevised("{}", error.what());
      }
      return {{"fault", error.what()}};
    } catch (const engine::MissingTableError& error) {
      return {{"fault", error.what()}};
    }
  }

  std::string Expand(const std::string& text) const {
    const project::Model& model = step_.model;
    std::set<std::string> macros;
    const std::string query =
        project::ExpandVariables(Trim(text).ends_with(';') ? text.substr(0, text.rfind(';')) : text,
                                 workspace_.pipeline().library().scope, macros);
    if (!bindings_.interval && std::ranges::any_of(macros, project::IsIntervalMacro)) {
      model.place.Fail("its SQL uses time macros, but the model has no intervals. Add start=.");
    }
    const std::vector<engine::TableUse> declared = step_.Inputs();
    for (const engine::TableUse& use :
         engine::AnalyzeQuery(project::ExpandBatchMacros(query, {})).tables) {
      if (Join(use.name, ".") == project::kSourcePlaceholder && !step_.source) {
        model.place.Fail("its SQL reads @source, but the model names none. Add source=.");
      }
      const Step* other = workspace_.pipeline().Find(session_.warehouse().Resolve(use.name));
      const auto is_other = [&](const engine::TableUse& input) {
        return workspace_.pipeline().Find(input.name) == other;
      };
      if (other != nullptr && other != &step_ && std::ranges::none_of(declared, is_other)) {
        model.place.Fail(fmt::format(
            "the function reads {0}, which may not have run yet. Add depends_on=[\"{0}\"].",
            other->model.DisplayName()));
      }
    }
    return project::ExpandBatchMacros(query, bindings_);
  }

  Workspace& workspace_;
  engine::Session& session_;
  const Step& step_;
  lake::TablePtr target_;
  project::Bindings bindings_;
  // The function's state and the columns that it last gave, as committed and after this batch.
  Json kept_;
  Json next_;
  bool is_called_ = false;
  std::vector<std::shared_ptr<void>> files_;
  std::optional<engine::Relation> source_;
  std::optional<engine::Relation> rows_;
  std::optional<int64_t> count_;  // Unknown for a query.
};

}  // namespace

std::unique_ptr<sources::Feed> ThroughFunction(Workspace& workspace, const Step& step,
                                               const sources::FeedRequest& request,
                                               std::unique_ptr<sources::Feed> feed) {
  return std::make_unique<FunctionFeed>(workspace, step, request, std::move(feed));
}

}  // namespace silt::run
