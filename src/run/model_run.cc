#include "run/model_run.h"

#include "base/ids.h"
#include "base/strings.h"
#include "run/batch_writer.h"
#include "run/inputs.h"
#include "table/upkeep.h"

namespace silt::run {
namespace {

// The one batch of a model that has no source.
class NoSource final : public sources::Feed {
 public:
  bool Next() override { return !std::exchange(is_done_, true); }
  std::optional<engine::Relation> Rows() override { return engine::Relation(); }
  sources::BatchCounts Finish(table::Change& /*change*/, table::Progress& /*progress*/) override {
    return {};
  }
  std::string Close() override { return ""; }

 private:
  bool is_done_ = false;
};

class ModelRun {
 public:
  // `rebuild_reason` is why the table starts over, if it does.
  ModelRun(Workspace& workspace, const Step& step, std::optional<std::string>& rebuild_reason,
           ModelResult& result)
      : workspace_(workspace),
        engine_(workspace.engine()),
        step_(step),
        log_(engine_.warehouse().LogOf(step.model.name)),
        rebuild_reason_(rebuild_reason),
        result_(result) {}

  void Run() {
    engine_.warehouse().Refresh();
    LoadProgress();
    std::string trigger;
    if (!step_.source || step_.kind->traits().replaces_table) {
      const auto change = FindChange(inputs_.emplace(workspace_, step_));
      if (!change) {
        result_.reason = "no input changed";
        return;
      }
      trigger = *change;
    }
    const std::unique_ptr<sources::Feed> feed = OpenFeed();
    while (feed->Next()) {
      RunBatch(*feed);
    }
    std::vector<std::string> reasons = {result_.reason, trigger, feed->Close()};
    std::erase(reasons, "");
    result_.reason = Join(reasons, ": ");
  }

 private:
  void LoadProgress() {
    result_.version = log_.ListTail().LatestVersion();
    if (result_.version && !rebuild_reason_) {
      progress_ = table::ReadProgress(log_, *result_.version).value_or(table::Progress());
      result_.progress = step_.source ? Summarize(progress_.source) : Json();
    }
    const std::string source_type = step_.model.source ? step_.model.source->name() : "";
    if (progress_.id != 0 && step_.source && !step_.kind->traits().replaces_table &&
        progress_.source_type != source_type) {
      throw Error(
          "the table was not built from a source {}, so loading from that now would repeat its "
          "rows. Rebuild the model with --full-refresh.",
          source_type);
    }
    if (progress_.id == 0) {
      CheckMayAdopt();
      progress_.build_id = NewId();
      result_.reason = rebuild_reason_.value_or(result_.version ? "" : "first build");
    }
    progress_.source_type = source_type;
    replaces_rows_ = rebuild_reason_ || step_.kind->traits().replaces_table;
    result_.is_full = result_.is_full || replaces_rows_ || progress_.id == 0;
  }

  // Rows that another program has loaded may be the very ones that the source now gives.
  void CheckMayAdopt() const {
    constexpr const char* kAdoptProperty = "silt.adopt";
    const kinds::Traits traits = step_.kind->traits();
    if (!result_.version || rebuild_reason_ || traits.is_keyed || traits.replaces_table) {
      return;
    }
    const auto adopts = step_.model.properties.find(kAdoptProperty);
    if ((adopts == step_.model.properties.end() || !EqualsIgnoreCase(adopts->second, "true")) &&
        !engine_.warehouse().Pinned(log_)->files().empty()) {
      throw Error(
          "the table has rows that this model did not load, and appending could repeat them. "
          "Replace them with --full-refresh, or keep them by adding physical_properties ({} = "
          "true).",
          kAdoptProperty);
    }
  }

  // Empty where the reason has been given already.
  std::optional<std::string> FindChange(const Inputs& inputs) const {
    if (progress_.id == 0) {
      return "";
    }
    if (replaces_rows_ && progress_.definition != inputs.definition()) {
      return "its definition changed";
    }
    return inputs.ChangeSince(progress_.inputs);
  }

  std::unique_ptr<sources::Feed> OpenFeed() const {
    if (!step_.source) {
      return std::make_unique<NoSource>();
    }
    return step_.source->Open({.engine = engine_,
                               .target = log_,
                               .progress = replaces_rows_ ? table::Progress() : progress_,
                               .replaces_rows = replaces_rows_,
                               .now_micros = workspace_.NowMicros()});
  }

  void RunBatch(sources::Feed& feed) {
    constexpr int kMostRevisions = 8;
    for (int revision = 0;; ++revision) {
      try {
        TryBatch(feed);
        return;
      } catch (const sources::BatchRevised&) {
        if (revision == kMostRevisions) {
          throw;
        }
      }
    }
  }

  // Nothing if the source cannot tell its columns yet.
  static std::optional<kinds::Rows> Bind(sources::Feed& feed, const BatchWriter& writer,
                                         const engine::Relation& source) {
    try {
      return writer.Bind(source.sql());
    } catch (const Error& error) {
      if (feed.is_tentative()) {
        return std::nullopt;
      }
      if (feed.LookCloser()) {
        throw sources::BatchRevised("{}", error.what());
      }
      throw;
    }
  }

  void TryBatch(sources::Feed& feed) {
    const std::string definition = inputs_ ? inputs_->definition() : step_.model.digest;
    const BatchWriter writer(workspace_, step_, replaces_rows_, progress_.definition != definition);
    const std::optional<engine::Relation> source = feed.Rows();
    const std::optional<kinds::Rows> rows = source ? Bind(feed, writer, *source) : std::nullopt;
    if (rows) {
      writer.Prepare(log_, *rows);
    }
    table::Change change(engine_, log_);
    if (!rebuild_reason_) {
      table::ExpectProgress(change, progress_.id);
    }
    delta::Operation operation{.name = "STREAMING UPDATE"};
    table::RowCounts counts;
    table::Progress next = progress_;
    if (rows) {
      counts = writer.Write(change, *rows, operation);
      next.definition = definition;
    } else if (change.base() && replaces_rows_) {
      counts.deleted = change.ReplaceAll(change.metadata());
    }
    const bool changes_table = !change.empty();
    const sources::BatchCounts source_counts = feed.Finish(change, next);
    result_.source.rejected += source_counts.rejected;
    if (!rows && !change.base()) {
      return;
    }
    next.inputs = inputs_ ? inputs_->Marks() : Json();
    table::WriteProgress(change, next);
    result_.version = change.Commit(std::move(operation))->version();

    progress_ = std::move(next);
    rebuild_reason_.reset();
    replaces_rows_ = false;
    result_.status = changes_table ? Status::kChanged : result_.status;
    result_.rows += counts;
    result_.source.read += source_counts.read;
    result_.source.rescued += source_counts.rescued;
    result_.progress = step_.source ? Summarize(progress_.source) : Json();
    feed.Acknowledge();
    if (counts.total() > 0 && !step_.kind->traits().replaces_table) {
      table::CompactIfDue(engine_, log_, step_.kind->sort_columns());
    }
  }

  // The marks that mean something to a person.
  static Json Summarize(const Json& marks) {
    Json summary;
    for (const auto& [name, value] : marks.items()) {
      if (value.is_number()) {
        summary[name] = value;
      }
    }
    return summary;
  }

  Workspace& workspace_;
  engine::Engine& engine_;
  const Step& step_;
  delta::Log log_;
  std::optional<std::string>& rebuild_reason_;
  ModelResult& result_;
  table::Progress progress_;
  std::optional<Inputs> inputs_;
  bool replaces_rows_ = false;  // Whether the next batch does.
};

}  // namespace

void RunStoredModel(Workspace& workspace, const Step& step, bool full_refresh,
                    ModelResult& result) {
  constexpr int kTries = 10;
  std::optional<std::string> rebuild_reason;
  if (full_refresh) {
    rebuild_reason = "full refresh";
  }
  for (int attempt = 1;; ++attempt) {
    try {
      ModelRun(workspace, step, rebuild_reason, result).Run();
      return;
    } catch (const sources::RebuildNeeded& cause) {
      rebuild_reason = cause.what();
    } catch (const delta::ConflictError&) {
      if (attempt >= kTries) {
        throw;
      }
    }
  }
}

void RunView(Workspace& workspace, const Step& step, bool input_changed, ModelResult& result) {
  engine::Engine& engine = workspace.engine();
  const std::string marker =
      fmt::format("{}/_silt/views/{}", engine.warehouse().root(), Lower(step.model.DisplayName()));
  const bool is_new = engine.storage().ReadIfPresent(marker) != step.model.digest;
  if (is_new || input_changed) {
    // Until it binds, every run tries again.
    engine.storage().Remove(marker);
    engine.warehouse().Refresh();
    engine.Describe(step.model.query);
    engine.storage().Replace(marker, step.model.digest);
  }
  result.status = is_new ? Status::kChanged : Status::kUnchanged;
  result.is_full = is_new;
  result.reason = is_new ? "the view is new or edited" : "a view stores nothing";
}

}  // namespace silt::run
