#include "run/batch_runner.h"

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/quote.h"
#include "engine/tokens.h"
#include "run/key_guard.h"
#include "run/progress_summary.h"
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

// A lookback writes an interval's old rows again.
bool HasFreshRows(const table::RowCounts& counts, bool is_interval) {
  return is_interval ? counts.updated > 0 || counts.inserted > counts.deleted
                     : counts.written() > 0;
}

// Changes a setting of DuckDB for as long as the result lives.
std::shared_ptr<void> SetForNow(engine::Engine& engine, const char* name, const std::string& value,
                                const std::string& usual) {
  const auto set = [&engine, name](const std::string& to) {
    engine.Query(fmt::format("SET {} = '{}'", name, to));
  };
  set(value);
  return {nullptr, [set, usual](void* /*nothing*/) {
            try {
              set(usual);
            } catch (const Error& error) {
              Warn(error.what());
            }
          }};
}

std::shared_ptr<void> SpillEarly(engine::Engine& engine) {
  const int64_t usual = engine.memory_limit_bytes();
  const int64_t threads = engine.QueryInteger("SELECT current_setting('threads')");
  const int64_t low = std::min(usual, std::max<int64_t>(512, 128 * threads) * kMebibyte);
  return SetForNow(engine, "memory_limit", fmt::format("{}B", low), fmt::format("{}B", usual));
}

// DuckDB runs out of memory where it expects a hash table to fit that just does not.
std::shared_ptr<void> SpillAlways(engine::Engine& engine) {
  return SetForNow(engine, "debug_force_external", "true", "false");
}

}  // namespace

BatchRunner::BatchRunner(Workspace& workspace, const Step& step, Orders& orders, Agenda& agenda,
                         ModelResult& result)
    : workspace_(workspace),
      engine_(workspace.engine()),
      step_(step),
      orders_(orders),
      agenda_(agenda),
      result_(result),
      may_be_distinct_(std::ranges::none_of(step.model.facts.outputs, [](const auto& output) {
        return EqualsIgnoreCase(output.name, table::kChangeTypeColumn);
      })) {}

void BatchRunner::Run(sources::Feed& feed, const std::optional<TimeRange>& interval) {
  constexpr int kMostRevisions = 8;
  CheckState();
  const int64_t progress_before = agenda_.progress.id;
  bool spills_always = false;
  own_partitions_ = {};
  for (int revision = 0;; ++revision) {
    const bool spills_early = may_spill_early_ && feed.has_unbounded_batches();
    Violations violations;
    try {
      const std::shared_ptr<void> limit = spills_early ? SpillEarly(engine_) : nullptr;
      const std::shared_ptr<void> mode = spills_always ? SpillAlways(engine_) : nullptr;
      TryBatch(feed, interval, violations);
      return;
    } catch (const PlacedError&) {
      result_.Add({.violations = violations});
      throw;
    } catch (const sources::BatchRevised&) {
      if (revision >= kMostRevisions) {
        throw;
      }
    } catch (const kinds::NotDistinct&) {
      may_be_distinct_ = false;
    } catch (const table::KeyTieError& error) {
      const bool is_of_files = step_.source && step_.model.source->name() == "FILES";
      throw table::KeyTieError(
          "{}{}", error.what(),
          is_of_files
              ? " If later files replace the rows of earlier ones, set max_files_per_batch 1."
              : "");
    } catch (const engine::OutOfMemoryError&) {
      // What follows the commit may run out too, and then the batch must not be applied again.
      // Intervals are halved instead.
      if (((spills_always || interval) && !spills_early) ||
          agenda_.progress.id != progress_before) {
        throw;
      }
      may_spill_early_ = may_spill_early_ && !spills_always;
      spills_always = true;
    } catch (const engine::SqlError&) {
      if (agenda_.progress.id != progress_before || !feed.LeaveOutDamage()) {
        throw;
      }
    }
  }
}

int64_t& BatchRunner::sound_progress() const {
  return workspace_.sound_progress[step_.model.DisplayName()];
}

void BatchRunner::CheckState() const {
  if (sound_progress() != agenda_.progress.id) {
    table::CheckSeals(agenda_.log, agenda_.progress);
    sound_progress() = agenda_.progress.id;
  }
}

void BatchRunner::SettleQuarantine() const {
  if ((step_.quarantines() || step_.waits) && !orders_.trial) {
    table::SettleQuarantine(engine_, agenda_.log, agenda_.progress.batch());
  }
}

// Nothing if the source cannot tell its columns yet.
std::optional<kinds::Rows> BatchRunner::Bind(sources::Feed& feed, const BatchWriter& writer,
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
    rows.is_comparison = feed.is_comparison();
    rows.are_current = feed.has_read_again();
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

// The partitions that a changed file feeds are computed from its companions too. Their other
// partitions are left alone, since later files may have replaced those.
void BatchRunner::KeepCompanionsRows(sources::Feed& feed, kinds::Rows& rows) {
  const std::vector<std::string> keys = step_.kind->sort_columns();
  std::vector<std::string> texts;
  texts.reserve(keys.size());
  for (const std::string& key : keys) {
    texts.push_back(fmt::format("coalesce({}::VARCHAR, '')", engine::QuoteName(key)));
  }
  const std::string partition = "[" + Join(texts, ", ") + "]";
  if (feed.has_companions()) {
    own_partitions_ = engine_.Materialize(
        fmt::format("SELECT DISTINCT {} FROM {}", partition, engine::Enclose(rows.query)));
    feed.AddCompanions();
    throw sources::BatchRevised("the files keep changing");
  }
  if (!own_partitions_.sql().empty()) {
    rows.query = fmt::format("FROM {} WHERE {} IN (FROM {})", engine::Enclose(rows.query),
                             partition, own_partitions_.sql());
  }
}

void BatchRunner::TryBatch(sources::Feed& feed, const std::optional<TimeRange>& interval,
                           Violations& violations) {
  const std::string definition = agenda_.inputs ? agenda_.inputs->definition() : step_.model.digest;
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
  if (rows && has_table) {
    KeepCompanionsRows(feed, *rows);
  }
  // A table that is only being created has nothing to compute or to judge.
  const bool has_input = !feed.is_tentative() && !(interval && interval->empty());
  const auto job = rows && has_input ? Delegate() : nullptr;
  Screened screened;
  std::optional<delta::Schema> old_columns;
  std::optional<KeyGuard> keys;
  table::Progress next = agenda_.progress;
  if (rows) {
    rows->on_null =
        std::bind_front(&KeyGuard::NoteNull, &keys.emplace(engine_, step_, writer, *rows));
    const bool starts_over = agenda_.replaces_rows || rows->is_comparison;
    next.key_types = keys->CheckTypes(starts_over ? Json() : next.key_types);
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
  if (rows) {
    counts = writer.Write(change, *rows, next.kind, operation);
    next.definition = definition;
    next.parts = step_.model.parts;
  } else if (change.base() && agenda_.replaces_rows) {
    counts.deleted = change.ReplaceAll(change.metadata());
  }
  const bool changes_table = !change.empty();
  const sources::BatchEnd end = feed.Finish(change, next);
  if (keys) {
    keys->CheckValues(end);
  }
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
  if (HasFreshRows(counts, interval.has_value())) {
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
ModelResult BatchRunner::Tally(sources::BatchCounts source, int64_t refused,
                               const table::RowCounts& rows, const Violations& violations) const {
  ModelResult tally{
      .source = source, .unreadable = source.rejected, .rows = rows, .violations = violations};
  tally.source.rejected += refused;
  if (step_.source || source.read > 0) {
    tally.filtered = source.read - refused - rows.written() - rows.passed_over;
  }
  return tally;
}

// Nothing has given the table its columns yet. The commit that does counts the interval as done.
void BatchRunner::PassOver(const std::optional<TimeRange>& interval) {
  if (agenda_.intervals && interval) {
    agenda_.intervals->Advance(*interval, agenda_.intervals->StateAfter(*interval, 0));
  }
}

void BatchRunner::NoteSchemaChange(const std::optional<delta::Schema>& old_columns) {
  if (old_columns) {
    const delta::Schema& columns = engine_.warehouse().Pinned(agenda_.log)->schema();
    result_.Add({.schema_change = Join(table::SchemaDifferences(*old_columns, columns), ", ")});
  }
}

// Null unless another engine runs the query.
std::unique_ptr<kinds::Delegate> BatchRunner::Delegate() {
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
void BatchRunner::Screen(kinds::Rows& rows, Screened& screened, Violations& violations) {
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

void BatchRunner::StoreRejects(const table::Change& change,
                               const std::vector<std::optional<std::string>>& queries) const {
  if ((!step_.quarantines() && !step_.waits) || orders_.trial) {
    return;
  }
  table::Rejections rejections{.starts_over = agenda_.replaces_rows,
                               .may_repeat = !step_.source || step_.uses_intervals(),
                               .is_lazy = !step_.quarantines()};
  for (const auto& query : queries) {
    if (query) {
      rejections.queries.push_back(*query);
    }
  }
  table::Quarantine(change, rejections);
}

void BatchRunner::Commit(table::Change& change, delta::Operation operation, table::Progress next,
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
  if (result_.version == 0) {
    table::NoteFirstCommit(agenda_.log);
  }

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

}  // namespace silt::run
