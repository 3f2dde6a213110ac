#include "run/model_run.h"

#include <thread>

#include "base/log.h"
#include "base/strings.h"
#include "run/after_commit.h"
#include "run/agenda.h"
#include "run/batch_runner.h"
#include "run/notes.h"
#include "run/progress_summary.h"

namespace silt::run {
namespace {

class BackOff {
 public:
  // Returns false instead if it has waited long enough with the table at this version.
  bool Wait(std::optional<int64_t> version) {
    constexpr int kMostPauses = 6;
    constexpr auto kFirstPause = std::chrono::milliseconds(100);
    pauses_ = std::exchange(version_, version) == version ? pauses_ : 0;
    const auto now = std::chrono::steady_clock::now();
    first_failure_ = pauses_ == 0 ? now : first_failure_;
    if (pauses_ == kMostPauses || now - first_failure_ > std::chrono::seconds(10)) {
      return false;
    }
    std::this_thread::sleep_for(kFirstPause * (1U << pauses_++));
    return true;
  }

 private:
  std::optional<int64_t> version_;
  unsigned pauses_ = 0;
  std::chrono::steady_clock::time_point first_failure_;
};

class ModelRun {
 public:
  ModelRun(Workspace& workspace, const Step& step, Orders& orders, ModelResult& result)
      : workspace_(workspace),
        engine_(workspace.engine()),
        step_(step),
        orders_(orders),
        result_(result),
        agenda_(workspace, step, orders),
        batches_(workspace, step, orders, agenda_, result) {}

  void Run() {
    const int64_t started_micros = workspace_.NowMicros();
    result_.version = agenda_.version;
    result_.is_full = result_.is_full || agenda_.is_full;
    Report();
    batches_.SettleQuarantine();
    RunStatementsOwed();
    if (!agenda_.is_idle) {
      try {
        agenda_.intervals ? RunIntervals() : RunFeed(std::nullopt);
      } catch (const engine::SqlError&) {
        // A source may have stumbled over its state while it looked for work.
        batches_.CheckState();
        throw;
      }
      RunStatementsOwed();
    }
    Report();
    if (agenda_.is_tick_due && !result_.has_more) {
      Note(workspace_, step_.model.name, "ticks")
          .Write({{"build_id", agenda_.progress.build_id}, {"ran_at", started_micros}});
    }
  }

 private:
  void Report() {
    std::erase(agenda_.reasons, "");
    result_.reason = Redact(Join(agenda_.reasons, ": "));
    result_.progress = SummarizeProgress(step_, agenda_.progress);
  }

  bool Yields() {
    result_.has_more = result_.has_committed && orders_.should_yield && orders_.should_yield();
    return result_.has_more;
  }

  void RunStatementsOwed() const {
    if (!orders_.trial) {
      RunOwedStatements(workspace_, step_, agenda_.progress);
    }
  }

  void RunIntervals() {
    IntervalPlan& plan = *agenda_.intervals;
    while (true) {
      const TimeRange batch = plan.NextBatch(engine_.memory_limit_bytes());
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
      if (orders_.before_batch) {
        orders_.before_batch();
      }
      batches_.Run(*feed, interval);
    }
    if (const std::string summary = feed->Close(); !interval) {
      agenda_.reasons.push_back(summary);
    }
  }

  Workspace& workspace_;
  engine::Engine& engine_;
  const Step& step_;
  Orders& orders_;
  ModelResult& result_;
  Agenda agenda_;
  BatchRunner batches_;
};

}  // namespace

void RunStoredModel(Workspace& workspace, const Step& step, Orders orders, ModelResult& result) {
  constexpr int kTries = 10;
  const std::shared_ptr<void> clock_reset(
      nullptr, [&](void* /*nothing*/) { workspace.engine().SetClock(std::nullopt); });
  BackOff back_off;
  for (int conflicts = 0;;) {
    try {
      ModelRun(workspace, step, orders, result).Run();
      return;
    } catch (const sources::RebuildNeeded& cause) {
      Agenda::Rebuild(step, cause.what(), orders);
      if (orders.restarts_source) {
        Warn(fmt::format("{}: {}, so all of it is read again, and compared with the history.",
                         step.model.DisplayName(), cause.what()));
      }
    } catch (const delta::ConflictError&) {
      workspace.run_pins.clear();
      if (++conflicts >= kTries) {
        throw;
      }
    } catch (const TransientError& error) {
      if (orders.should_yield || !back_off.Wait(result.version)) {
        throw;
      }
      Warn(fmt::format("{}: {}; trying again", step.model.DisplayName(), error.what()));
    }
  }
}

}  // namespace silt::run
