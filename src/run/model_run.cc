#include "run/model_run.h"

#include <thread>

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "run/after_commit.h"
#include "run/agenda.h"
#include "run/batch_writer.h"
#include "run/notes.h"
#include "run/progress_summary.h"
#include "run/quality.h"
#include "run/removals.h"
#include "spark/job.h"
#include "table/evolution.h"
#include "table/quarantine.h"

namespace silt::run {
namespace {

int64_t BytesWritten(table::Change& change) {
  int64_t bytes = 0;
  for (const delta::FileAction& file : change.transaction().actions().adds) {
    bytes += file.size_bytes;
  }
  return bytes;
}

// Lowers the memory limit for as long as the result lives.
std::shared_ptr<void> SpillEarly(engine::Engine& engine) {
  const int64_t usual = engine.memory_limit_bytes();
  const auto set = [&engine](int64_t bytes) {
    engine.Query(fmt::format("SET memory_limit = '{}B'", bytes));
  };
  const int64_t threads = engine.QueryInteger("SELECT current_setting('threads')");
  set(std::min(usual, std::max<int64_t>(512, 128 * threads) * kMebibyte));
  return {nullptr, [set, usual](void* /*nothing*/) {
            try {
              set(usual);
            } catch (const Error& error) {
              Warn(error.what());
            }
          }};
}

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
  // What `orders` ask for only once is taken out of them when that is committed.
  ModelRun(Workspace& workspace, const Step& step, Orders& orders, ModelResult& result)
      : workspace_(workspace),
        engine_(workspace.engine()),
        step_(step),
        orders_(orders),
        result_(result),
        agenda_(workspace, step, orders),
        may_be_distinct_(std::ranges::none_of(step.model.facts.outputs, [](const auto& output) {
          return EqualsIgnoreCase(output.name, table::kChangeTypeColumn);
        })) {}

  void Run() {
    const int64_t started_micros = workspace_.NowMicros();
    result_.version = agenda_.version;
    result_.is_full = result_.is_full || agenda_.is_full;
    Report();
    SettleQuarantine();
    RunStatementsOwed();
    if (!agenda_.is_idle) {
      try {
        agenda_.intervals ? RunIntervals() : RunFeed(std::nullopt);
      } catch (const engine::SqlError&) {
        // A source may have stumbled over its state while it looked for work.
        CheckState();
        throw;
      }
      RunStatementsOwed();
    }
    Report();
    if (agenda_.is_tick_due && !result_.has_more) {
      Note(workspace_, step_, "ticks")
          .Write({{"build_id", agenda_.progress.build_id}, {"ran_at", started_micros}});
    }
  }

 private:
  void Report() {
    std::erase(agenda_.reasons, "");
    result_.reason = Join(agenda_.reasons, ": ");
    result_.progress = SummarizeProgress(step_, agenda_.progress);
  }

  bool Yields() {
    result_.has_more = result_.has_committed && orders_.should_yield && orders_.should_yield();
    return result_.has_more;
  }

  int64_t& sound_progress() const { return workspace_.sound_progress[step_.model.DisplayName()]; }

  void CheckState() const {
    if (sound_progress() != agenda_.progress.id) {
      table::CheckSeals(agenda_.log, agenda_.progress);
      sound_progress() = agenda_.progress.id;
    }
  }

  void SettleQuarantine() const {
    if (step_.quarantines() && !orders_.trial) {
      table::SettleQuarantine(engine_, agenda_.log, agenda_.progress.batch());
    }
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
    constexpr int kMostRevisions = 8;
    const std::unique_ptr<sources::Feed> feed = agenda_.OpenFeed(interval);
    while (!Yields() && feed->Next()) {
      if (orders_.before_batch) {
        orders_.before_batch();
      }
      CheckState();
      Violations violations;
      for (int revision = 0;; ++revision) {
        const bool spills_early = may_spill_early_ && feed->has_unbounded_batches();
        try {
          const std::shared_ptr<void> limit = spills_early ? SpillEarly(engine_) : nullptr;
          violations.clear();
          TryBatch(*feed, interval, violations);
          break;
        } catch (const PlacedError&) {
          result_.Add({.violations = violations});
          throw;
        } catch (const sources::BatchRevised&) {
          if (revision == kMostRevisions) {
            throw;
          }
        } catch (const kinds::NotDistinct&) {
          may_be_distinct_ = false;
        } catch (const engine::OutOfMemoryError&) {
          if (!spills_early) {
            throw;
          }
          may_spill_early_ = false;
        }
      }
    }
    if (const std::string summary = feed->Close(); !interval) {
      agenda_.reasons.push_back(summary);
    }
  }

  // Nothing if the source cannot tell its columns yet.
  std::optional<kinds::Rows> Bind(sources::Feed& feed, const BatchWriter& writer,
                                  const project::Bindings& bindings,
                                  const engine::Relation& source) const {
    try {
      kinds::Rows rows = writer.Bind(bindings, source, agenda_.progress.kind, feed.partitions());
      rows.seem_distinct = may_be_distinct_ && feed.is_whole_table();
      if (const auto key = feed.partial_key(); rows.are_changes && !key.empty()) {
        // Also where there are none, so that a key that will not do is refused from the start.
        const std::string with_removals = WithRemovals(step_, rows, key);
        rows.query = feed.is_whole_table() ? rows.query : with_removals;
      }
      rows.truncations = feed.truncations();
      return rows;
    } catch (const sources::BatchRevised&) {
      throw;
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

  void TryBatch(sources::Feed& feed, const std::optional<TimeRange>& interval,
                Violations& violations) {
    const std::string definition =
        agenda_.inputs ? agenda_.inputs->definition() : step_.model.digest;
    const bool is_edited = agenda_.progress.definition != definition;
    const bool has_table = agenda_.version && !agenda_.replaces_rows;
    // Before the query reads, so that a later rewrite upstream is not taken for seen.
    agenda_.news();
    BatchWriter writer(workspace_, step_, agenda_.log, agenda_.replaces_rows, is_edited);
    project::Bindings bindings =
        step_.model.Bind(orders_.trial && orders_.trial->now_micros ? *orders_.trial->now_micros
                                                                    : workspace_.NowMicros());
    bindings.interval = interval;
    bindings.is_incremental = has_table;
    engine_.SetClock(bindings.now_micros);
    // To some kinds, a batch without rows says that all rows are gone.
    const auto source = feed.is_tentative() && has_table ? std::nullopt : feed.Rows();
    bindings.source = source ? source->sql() : "";
    std::optional<kinds::Rows> rows = source ? Bind(feed, writer, bindings, *source) : std::nullopt;
    // A table that is only being created has nothing to compute or to judge.
    const bool has_input = !feed.is_tentative() && !(interval && interval->empty());
    const auto job = rows && has_input ? Delegate() : nullptr;
    Screened screened;
    std::optional<delta::Schema> old_columns;
    if (rows) {
      rows->delegate = job.get();
      Screen(*rows, screened, violations);
      if (const auto table = engine_.warehouse().Pinned(agenda_.log)) {
        old_columns = table->schema();
      }
      writer.Prepare(*rows);
      if (writer.replaces_rows() && has_table) {
        agenda_.reasons.emplace_back(kOtherColumns);
      }
    }

    table::Change change(engine_, agenda_.log);
    if (!orders_.rebuild_reason) {
      table::ExpectProgress(change, agenda_.progress.id);
    }
    delta::Operation operation{.name = "STREAMING UPDATE"};
    table::RowCounts counts;
    table::Progress next = agenda_.progress;
    if (rows) {
      counts = writer.Write(change, *rows, next.kind, operation);
      next.definition = definition;
      next.parts = step_.model.parts;
    } else if (change.base() && agenda_.replaces_rows) {
      counts.deleted = change.ReplaceAll(change.metadata());
    }
    const bool changes_table = !change.empty();
    const sources::BatchEnd end = feed.Finish(change, next);
    if (rows && has_input && !orders_.trial && (changes_table || is_edited || interval)) {
      RunAudits(engine_, step_, &change, bindings, violations);
    }
    const kinds::Stage* stage = rows ? rows->stage.get() : nullptr;
    StoreRejects(change, {end.rejects, screened.quarantined,
                          stage != nullptr ? stage->rejects : std::nullopt});
    const int64_t refused = screened.rejected + (stage != nullptr ? stage->rejected_count : 0);
    const ModelResult tally = Tally(end.counts, refused, counts, violations);
    if (!rows && !change.base()) {
      result_.Add(tally);
      PassOver(interval);
      return;
    }
    // A lookback writes old rows again.
    if (interval ? counts.updated > 0 || counts.inserted > counts.deleted : counts.written() > 0) {
      next.fed_micros = workspace_.NowMicros();
    }
    const bool starts_over = agenda_.replaces_rows;
    Commit(change, std::move(operation), std::move(next), bindings);

    result_.status = changes_table ? Status::kChanged : result_.status;
    result_.Add(tally);
    feed.Acknowledge();
    if (starts_over) {
      SettleQuarantine();
    }
    if (rows) {
      writer.Settle(*rows, counts.total() > 0);
    }
    NoteSchemaChange(old_columns);
  }

  // `refused` are the rows of @source that were rejected.
  ModelResult Tally(sources::BatchCounts source, int64_t refused, const table::RowCounts& rows,
                    const Violations& violations) const {
    ModelResult tally{
        .source = source, .unreadable = source.rejected, .rows = rows, .violations = violations};
    tally.source.rejected += refused;
    if (step_.source || source.read > 0) {
      tally.filtered = source.read - refused - rows.written() - rows.passed_over;
    }
    return tally;
  }

  // Nothing has given the table its columns yet. The commit that does counts the interval as done.
  void PassOver(const std::optional<TimeRange>& interval) {
    if (agenda_.intervals && interval) {
      agenda_.intervals->Advance(*interval, agenda_.intervals->StateAfter(*interval, 0));
    }
  }

  void NoteSchemaChange(const std::optional<delta::Schema>& old_columns) {
    if (old_columns) {
      const delta::Schema& columns = engine_.warehouse().Pinned(agenda_.log)->schema();
      result_.Add({.schema_change = Join(table::SchemaDifferences(*old_columns, columns), ", ")});
    }
  }

  // Null unless another engine runs the query.
  std::unique_ptr<kinds::Delegate> Delegate() {
    constexpr const char* kOnSpark = "on Spark";
    if (!orders_.is_on_spark) {
      return nullptr;
    }
    if (std::ranges::count(agenda_.reasons, kOnSpark) == 0) {
      agenda_.reasons.insert(agenda_.reasons.begin(), kOnSpark);
    }
    return spark::MakeJob(workspace_.spark(), engine_, step_.model, agenda_.log,
                          step_.reads_metadata());
  }

  // Has the rows go through the model's constraints.
  void Screen(kinds::Rows& rows, Screened& screened, Violations& violations) {
    if (!step_.model.row_rules.empty()) {
      rows = kinds::Computed(rows);
    }
    const auto admit = [this, rows, &screened, &violations](const std::string& query) {
      kinds::Rows some = rows;
      some.query = query;
      violations.clear();
      screened = ApplyRowRules(engine_, step_.model, std::move(some), violations);
      return screened.rows.query;
    };
    if (!step_.kind->traits().mirrors_query) {
      rows.query = admit(rows.query);
      return;
    }
    rows.admit = admit;
    rows.is_admitted = PassesRowRules(engine_, step_.model, rows);
    rows.is_trial = orders_.trial.has_value();
    rows.report = [this](const kinds::Strategy& strategy) {
      result_.is_full = !strategy.is_incremental;
      agenda_.reasons.push_back(strategy.reason);
    };
  }

  void StoreRejects(const table::Change& change,
                    const std::vector<std::optional<std::string>>& queries) const {
    if (!step_.quarantines() || orders_.trial) {
      return;
    }
    table::Rejections rejections{.starts_over = agenda_.replaces_rows,
                                 .may_repeat = !step_.source || step_.uses_intervals()};
    for (const auto& query : queries) {
      if (query) {
        rejections.queries.push_back(*query);
      }
    }
    table::Quarantine(change, rejections);
  }

  void Commit(table::Change& change, delta::Operation operation, table::Progress next,
              const project::Bindings& bindings) {
    const News& news = agenda_.news();
    ScheduleState schedule;
    TimeRanges written;
    bool is_restatement = false;
    if (agenda_.intervals) {
      schedule = agenda_.intervals->StateAfter(*bindings.interval, BytesWritten(change));
    }
    if (agenda_.intervals && !step_.kind->traits().replaces_table) {
      written = schedule.last;
      is_restatement = agenda_.intervals->state().is_restating;
    } else if (!std::exchange(has_told_news_, true)) {
      const bool is_target = orders_.role == Orders::Role::kBackfill;
      written = is_target ? TimeRanges(orders_.window->In(bindings.zone)) : schedule.last;
      written = agenda_.is_redefined ? TimeRanges(kAllTime) : written.Union(news.rewritten);
      is_restatement = is_target || news.restated || news.rebuilt;
    }
    schedule.ran_micros = bindings.now_micros;
    schedule.built_micros =
        ScheduleState::FromJson(next.schedule).built_micros.value_or(workspace_.NowMicros());
    next.schedule = schedule.ToJson();
    next.inputs = agenda_.inputs ? agenda_.inputs->Marks() : Json();
    TellDownstream(news, table::NextBatch(change), written, is_restatement, next);
    table::WriteProgress(change, next);
    result_.version = agenda_.version = change.Commit(std::move(operation))->version();

    result_.has_committed = true;
    agenda_.progress = std::move(next);
    sound_progress() = agenda_.progress.id;
    agenda_.replaces_rows = false;
    orders_.rebuild_reason.reset();
    orders_.restarts_source = false;
    if (agenda_.intervals) {
      agenda_.intervals->Advance(*bindings.interval, std::move(schedule));
    }
    result_.progress = SummarizeProgress(step_, agenda_.progress);
  }

  Workspace& workspace_;
  engine::Engine& engine_;
  const Step& step_;
  Orders& orders_;
  ModelResult& result_;
  Agenda agenda_;
  bool may_be_distinct_;
  bool may_spill_early_ = true;
  bool has_told_news_ = false;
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
