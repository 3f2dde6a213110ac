#include "run/executing/model_run.h"

#include <thread>

#include "base/log.h"
#include "base/strings.h"
#include "run/executing/after_commit.h"
#include "run/executing/batch_runner.h"
#include "run/log/progress_summary.h"
#include "run/notes.h"
#include "run/planning/agenda.h"
#include "table/rebuild.h"

namespace silt::run {
namespace {

class BackOff {
 public:
  // Returns false instead if it has waited long enough since the last of so many batches.
  bool Wait(int64_t batches) {
    constexpr int kMostPauses = 6;
    constexpr auto kFirstPause = std::chrono::milliseconds(100);
    pauses_ = std::exchange(batches_, batches) == batches ? pauses_ : 0;
    const auto now = std::chrono::steady_clock::now();
    first_failure_ = pauses_ == 0 ? now : first_failure_;
    if (pauses_ == kMostPauses || now - first_failure_ > std::chrono::seconds(10)) {
      return false;
    }
    std::this_thread::sleep_for(kFirstPause * (1U << pauses_++));
    return true;
  }

 private:
  int64_t batches_ = 0;
  unsigned pauses_ = 0;
  std::chrono::steady_clock::time_point first_failure_;
};

class ModelRun {
 public:
  ModelRun(Workspace& workspace, const Step& step, RunOptions& options, ModelResult& result)
      : workspace_(workspace),
        session_(workspace.session()),
        step_(step),
        options_(options),
        result_(result),
        agenda_(workspace, step, options),
        batches_(workspace, step, options, agenda_, result) {}

  void Run() {
    const int64_t started_micros = workspace_.NowMicros();
    options_ = agenda_.options();
    result_.is_staged = is_staged();
    result_.version = is_staged() ? agenda_.published->LatestVersion() : agenda_.version;
    result_.is_full = result_.is_full || agenda_.is_full;
    Report();
    if (agenda_.reads_whole_inputs) {
      agenda_.inputs->PinAsBefore();
    }
    PrepareStaging();
    batches_.SettleQuarantine();
    RunStatementsOwed();
    try {
      if (!agenda_.is_idle) {
        agenda_.intervals ? RunIntervals() : RunFeed(std::nullopt);
      }
      PublishIfComplete();
    } catch (const engine::SqlError&) {
      // A source may have stumbled over its state while it looked for work.
      batches_.CheckState();
      throw;
    } catch (const Error&) {
      if (IsRebuildDiscarded()) {
        throw lake::ConflictError("another run has discarded the rebuild of {} meanwhile",
                                  agenda_.table->root());
      }
      throw;
    }
    if (!agenda_.is_idle || result_.has_committed()) {
      RunStatementsOwed();
    }
    if (is_staged()) {
      agenda_.reasons.emplace_back("staged until the rebuild is complete");
    }
    Report();
    if (agenda_.is_tick_due && !result_.has_more) {
      Note(workspace_, step_.model.name, "ticks")
          .Write({{"build_id", agenda_.progress.build_id}, {"ran_at", started_micros}});
    }
  }

 private:
  bool is_staged() const { return agenda_.table != agenda_.published; }

  // The log of a first load is empty until its first batch. So that is known to be discarded only
  // once another run has made the table.
  bool IsRebuildDiscarded() const {
    return is_staged() && agenda_.table->CommitDigest(0).empty() &&
           (agenda_.version || agenda_.published->LatestVersion());
  }

  void PrepareStaging() {
    if (agenda_.begins_staging() && !agenda_.version) {
      agenda_.table = table::BeginFirstLoad(agenda_.published);
    } else if (agenda_.begins_staging()) {
      agenda_.table =
          table::BeginRebuild(session_, agenda_.published, DefinitionWithViews(workspace_, step_),
                              agenda_.owes_rebuild);
      result_.is_staged = agenda_.owes_rebuild;
    }
    for (const lake::TablePtr& rebuild : agenda_.rebuilds) {
      if (rebuild != agenda_.table) {
        table::DiscardRebuild(session_, *rebuild);
      }
    }
  }

  void PublishIfComplete() {
    if (!is_staged() || result_.has_more) {
      return;
    }
    const lake::TablePtr staged = agenda_.table;
    if (agenda_.progress.id != 0) {
      batches_.PublishRebuild();
    }
    agenda_.table = agenda_.published;
    table::DiscardRebuild(session_, *staged);
    batches_.SettleQuarantine();
  }

  void Report() {
    std::erase(agenda_.reasons, "");
    result_.reason = Redact(Join(agenda_.reasons, ": "));
    result_.progress = SummarizeProgress(step_, agenda_.progress);
  }

  bool Yields() {
    result_.has_more = result_.has_committed() && options_.should_yield && options_.should_yield();
    return result_.has_more;
  }

  void RunStatementsOwed() const {
    if (!options_.trial && !is_staged()) {
      RunOwedStatements(workspace_, step_, agenda_.progress);
    }
  }

  void RunIntervals() {
    IntervalPlan& plan = *agenda_.intervals;
    while (true) {
      const TimeRange batch = plan.NextBatch(session_.memory_limit_bytes());
      try {
        RunFeed(batch);
      } catch (const engine::OutOfMemoryError&) {
        if (plan.Shrink(batch)) {
          continue;
        }
        throw;
      }
      RunStatementsOwed();
      if (plan.todo().empty() || Yields()) {
        return;
      }
    }
  }

  void RunFeed(const std::optional<TimeRange>& interval) {
    const std::unique_ptr<sources::Feed> feed = agenda_.OpenFeed(interval);
    while (!Yields() && feed->Next()) {
      if (options_.before_batch) {
        options_.before_batch();
      }
      batches_.Run(*feed, interval);
    }
    // Before the feed is closed, since that may delete the files that it has loaded.
    if (!interval) {
      PublishIfComplete();
    }
    if (const std::string summary = feed->Close(); !interval) {
      agenda_.reasons.push_back(summary);
    }
  }

  Workspace& workspace_;
  engine::Session& session_;
  const Step& step_;
  RunOptions& options_;
  ModelResult& result_;
  Agenda agenda_;
  BatchRunner batches_;
};

}  // namespace

void RunStoredModel(Workspace& workspace, const Step& step, RunOptions options,
                    ModelResult& result) {
  constexpr int kTries = 10;
  const std::shared_ptr<void> clock_reset(
      nullptr, [&](void* /*nothing*/) { workspace.session().SetClock(std::nullopt); });
  BackOff back_off;
  for (int conflicts = 0;;) {
    try {
      ModelRun(workspace, step, options, result).Run();
      if (!options.trial && workspace.branch() == nullptr) {
        if (!result.is_staged) {
          SettleDeletionVectors(workspace, step);
        }
        SettlePublication(workspace, step);
      }
      return;
    } catch (const sources::RebuildNeeded& cause) {
      Agenda::Rebuild(step, cause.what(), options);
      if (options.restarts_source) {
        Warn(fmt::format("{}: {}, so all of it is read again, and compared with the history.",
                         step.model.DisplayName(), cause.what()));
      }
    } catch (const sources::StagingNeeded&) {
      options.stages_first_load = true;
    } catch (const lake::ConflictError&) {
      workspace.ForgetRunPins();
      if (++conflicts >= kTries) {
        throw;
      }
    } catch (const TransientError& error) {
      if (options.should_yield || !back_off.Wait(result.batches)) {
        throw;
      }
      Warn(fmt::format("{}: {}; trying again", step.model.DisplayName(), error.what()));
    }
  }
}

}  // namespace silt::run
