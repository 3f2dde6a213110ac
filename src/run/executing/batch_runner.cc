#include "run/executing/batch_runner.h"

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "run/executing/key_guard.h"
#include "run/executing/removals.h"
#include "run/log/progress_summary.h"
#include "run/planning/logic.h"
#include "spark/job.h"
#include "table/difference.h"
#include "table/evolution.h"
#include "table/quarantine.h"
#include "table/rebuild.h"

namespace silt::run {
namespace {

int64_t BytesWritten(table::Change& change) {
  int64_t bytes = 0;
  for (const schema::DataFile& file : change.transaction().changes().adds) {
    bytes += file.size_bytes;
  }
  return bytes;
}

// A keyed kind holds its batch, and the first has all the rows that there are.
bool HoldsFirstLoad(const Step& step, const Agenda& agenda) {
  return step.kind->traits().is_keyed() && (!agenda.version || agenda.replaces_rows);
}

// For as long as the result lives.
std::array<std::shared_ptr<void>, 2> SaveMemory(engine::Session& session, bool spills_always,
                                                bool has_one_thread) {
  return {spills_always ? session.SpillAlways() : nullptr,
          has_one_thread ? session.UseOneThread() : nullptr};
}

// A lookback writes an interval's old rows again.
bool HasFreshRows(const table::RowCounts& counts, bool is_interval) {
  return is_interval ? counts.updated > 0 || counts.inserted > counts.deleted
                     : counts.written() > 0;
}

[[noreturn]] void ThrowWithRemedy(const Step& step, const table::KeyTieError& error) {
  throw table::KeyTieError(
      "{}{}", error.what(),
      step.source_traits().reads_files
          ? " If later files replace the rows of earlier ones, set max_files_per_batch 1."
          : "");
}

}  // namespace

BatchRunner::BatchRunner(Workspace& workspace, const Step& step, RunOptions& options,
                         Agenda& agenda, ModelResult& result)
    : workspace_(workspace),
      session_(workspace.session()),
      step_(step),
      options_(options),
      agenda_(agenda),
      result_(result),
      may_be_distinct_(std::ranges::none_of(step.model.facts.outputs, [](const auto& output) {
        return EqualsIgnoreCase(output.name, table::kChangeTypeColumn);
      })) {}

void BatchRunner::Run(sources::Feed& feed, const std::optional<TimeRange>& interval) {
  constexpr int kMostRevisions = 8;
  CheckState();
  const int64_t progress_before = agenda_.progress.id;
  const bool holds_first_load = HoldsFirstLoad(step_, agenda_);
  bool spills_always = false;
  bool has_one_thread = false;
  const auto is_last_resort = [&] { return interval || has_one_thread || session_.threads() == 1; };
  own_partitions_ = {};
  for (int revision = 0;; ++revision) {
    const bool spills_early =
        may_spill_early_ && (feed.has_unbounded_batches() || holds_first_load);
    Violations violations;
    try {
      const std::shared_ptr<void> batch = session_.database().BeginBatch(spills_early);
      const auto modes = SaveMemory(session_, spills_always, has_one_thread);
      TryBatch(feed, interval, violations);
      break;
    } catch (const PlacedError&) {
      result_.Add({.violations = violations});
      throw;
    } catch (const sources::BatchRevised&) {
      if (revision >= kMostRevisions) {
        throw;
      }
    } catch (const kinds::NotDistinct&) {
      may_be_distinct_ = false;
    } catch (const table::RowsNotThere& cause) {
      throw sources::RebuildNeeded("{}", cause.what());
    } catch (const table::KeyTieError& error) {
      ThrowWithRemedy(step_, error);
    } catch (const engine::OutOfMemoryError&) {
      // What follows the commit may run out too, and then the batch must not be applied again.
      // Intervals are halved instead.
      const bool had_company = session_.RunAlone();
      const bool has_had_all = (spills_always || interval) && !spills_early && !had_company;
      if ((has_had_all && is_last_resort()) || agenda_.progress.id != progress_before) {
        throw;
      }
      has_one_thread = has_had_all;
      may_spill_early_ = may_spill_early_ && !spills_always;
      spills_always = true;
    } catch (const engine::SqlError&) {
      if (agenda_.progress.id != progress_before || !feed.LeaveOutDamage()) {
        throw;
      }
    }
  }
  engine::BuildDueIndexes(session_);
}

void BatchRunner::CheckState() const {
  if (options_.cache->verified_record != agenda_.progress.id) {
    table::CheckSeals(agenda_.table, agenda_.progress);
    options_.cache->verified_record = agenda_.progress.id;
  }
}

void BatchRunner::SettleQuarantine() const {
  // Until there is a table, what gave no rows stays in view. The next batch settles it.
  if (!agenda_.version && agenda_.rebuilds.empty() && agenda_.table == agenda_.published) {
    return;
  }
  // A rebuild that is left behind may have rejected rows under an earlier definition.
  if ((step_.quarantines() || step_.waits || !agenda_.rebuilds.empty()) && !options_.trial) {
    table::SettleQuarantine(session_, agenda_.table, agenda_.progress.batch());
  }
}

void BatchRunner::PublishRebuild() {
  engine::Warehouse& warehouse = session_.warehouse();
  warehouse.Refresh();
  const lake::SnapshotPtr staged = warehouse.Pinned(agenda_.table);
  if (!staged || table::ProgressId(*staged) != agenda_.progress.id) {
    throw lake::ConflictError("another run has moved the rebuild of {} on meanwhile",
                              agenda_.table->root());
  }
  table::Change change(session_, agenda_.published);
  const int64_t replaced = table::SwitchTo(change, *staged);
  if (step_.quarantines() || step_.waits) {
    table::RetireQuarantine(session_, agenda_.table);
  }
  // The statements after the query have been held back, and are now owed for all intervals.
  table::Progress next = agenda_.progress;
  if (ScheduleState state = ScheduleState::FromJson(next.schedule); !state.last.empty()) {
    state.last = state.last.Union(state.done);
    next.schedule = state.ToJson();
  }
  table::WriteProgress(change, next, next.batch());
  const int64_t rows = table::CountLiveRows(session_, engine::ScanSpec::Of(staged));
  result_.version = agenda_.version =
      change.Commit({"WRITE", {{"mode", "Overwrite"}}, {{"numOutputRows", rows}}})->version();
  agenda_.progress = std::move(next);
  options_.cache->verified_record = agenda_.progress.id;
  if (agenda_.version == 0) {
    table::NoteFirstCommit(agenda_.published);
  }
  result_.batches += 1;
  result_.is_staged = false;
  options_.unfinished = RunOptions::Unfinished::kTakeUp;
  result_.status = Status::kChanged;
  result_.Add({.rows = {.deleted = replaced}});
}

// Nothing if the source cannot tell its columns yet.
std::optional<kinds::Rows> BatchRunner::Bind(sources::Feed& feed, const BatchWriter& writer,
                                             const project::Bindings& bindings,
                                             const engine::Relation& source) const {
  try {
    kinds::Rows rows = writer.Bind(bindings, source, agenda_.progress.kind, feed.partitions());
    rows.seem_distinct = may_be_distinct_ && feed.is_whole_table();
    rows.have_new_keys = feed.has_new_keys();
    rows.have_cheap_keys = may_be_distinct_ && step_.source && step_.model.facts.tables.empty() &&
                           (feed.is_columnar() || !step_.source->inputs().empty());
    const bool takes_source_key = step_.kind->traits().takes_source_key;
    if (takes_source_key) {
      rows.key =
          OutputsWithKey(step_.model, rows.columns, feed.row_key(), !feed.partial_key().empty());
    }
    if (const auto key = feed.partial_key(); rows.are_changes && !key.empty()) {
      // Also where there are none, so that a key that will not do is refused from the start.
      const std::string with_removals = WithRemovals(step_, rows, key);
      rows.query = feed.is_whole_table() || feed.has_new_keys() ? rows.query : with_removals;
    }
    rows.truncations = feed.truncations();
    rows.is_comparison = feed.is_comparison() || (takes_source_key && feed.is_whole_table());
    rows.are_current = feed.has_read_again();
    return rows;
  } catch (const sources::BatchRevised&) {
    throw;
  } catch (const Error& error) {
    if (feed.is_tentative()) {
      return std::nullopt;
    }
    if (feed.InferFromWholeBatch()) {
      throw sources::BatchRevised("{}", error.what());
    }
    throw;
  }
}

// The partitions that a changed file feeds are computed from its companions too. Their other
// partitions are left alone, since later files may have replaced those.
void BatchRunner::KeepCompanionsRows(sources::Feed& feed, kinds::Rows& rows) {
  const std::vector<std::string> keys = step_.kind->key_columns();
  std::vector<std::string> texts;
  texts.reserve(keys.size());
  for (const std::string& key : keys) {
    texts.push_back(fmt::format("coalesce({}::VARCHAR, '')", engine::QuoteName(key)));
  }
  const std::string partition = "[" + Join(texts, ", ") + "]";
  if (feed.has_companions()) {
    own_partitions_ = session_.Materialize(
        fmt::format("SELECT DISTINCT {} FROM {}", partition, engine::Enclose(rows.query)));
    feed.AddCompanions();
    throw sources::BatchRevised("the files keep changing");
  }
  if (!own_partitions_.sql().empty()) {
    rows.query = fmt::format("FROM {} WHERE {} IN (FROM {})", engine::Enclose(rows.query),
                             partition, own_partitions_.sql());
  }
}

project::Bindings BatchRunner::BindingsFor(const std::optional<TimeRange>& interval,
                                           bool has_table) const {
  const auto trial_micros = options_.trial ? options_.trial->now_micros : std::nullopt;
  project::Bindings bindings = step_.model.Bind(trial_micros.value_or(workspace_.NowMicros()));
  bindings.interval = interval;
  bindings.is_incremental = has_table;
  return bindings;
}

// Returns the columns that the table has so far.
std::optional<schema::Schema> BatchRunner::PrepareWriter(BatchWriter& writer,
                                                         const kinds::Rows& rows, bool has_table) {
  writer.Prepare(rows);
  if (writer.replaces_rows() && has_table) {
    agenda_.reasons.emplace_back(kOtherColumns);
  }
  const lake::SnapshotPtr snapshot = session_.warehouse().Pinned(agenda_.table);
  return snapshot ? std::optional(snapshot->schema()) : std::nullopt;
}

void BatchRunner::TryBatch(sources::Feed& feed, const std::optional<TimeRange>& interval,
                           Violations& violations) {
  const std::string definition = agenda_.inputs ? agenda_.inputs->definition() : step_.model.digest;
  const bool is_edited = agenda_.progress.definition != definition;
  const bool has_table = agenda_.version && !agenda_.replaces_rows;
  // Before the query reads, so that a later rewrite upstream is not taken for seen.
  agenda_.upstream_changes();
  BatchWriter writer(workspace_, step_, agenda_.table, agenda_.replaces_rows, is_edited);
  project::Bindings bindings = BindingsFor(interval, has_table);
  session_.SetClock(bindings.now_micros);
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
  std::optional<schema::Schema> old_columns;
  std::optional<KeyGuard> keys;
  table::Progress next = agenda_.progress;
  if (rows) {
    rows->on_null =
        std::bind_front(&KeyGuard::NoteNull, &keys.emplace(session_, step_, writer, *rows));
    const bool starts_over = agenda_.replaces_rows || rows->is_comparison;
    next.key_types = keys->CheckTypes(starts_over ? Json() : next.key_types);
    rows->delegate = job.get();
    Screen(*rows, screened, violations);
    old_columns = PrepareWriter(writer, *rows, has_table);
  }

  table::Change change(session_, agenda_.table);
  if (!options_.rebuild_reason) {
    table::ExpectProgress(change, agenda_.progress.id);
  }
  lake::Operation operation{.name = "STREAMING UPDATE"};
  table::RowCounts counts;
  if (rows) {
    counts = writer.Write(change, *rows, next.kind, operation);
    next.definition = definition;
    next.parts = step_.model.parts;
    next.logic = LogicAfter(workspace_.pipeline(), step_, agenda_.progress, change,
                            !rows->is_comparison, interval)
                     .ToJson();
  } else if (change.base() && agenda_.replaces_rows) {
    counts.deleted = change.ReplaceAll(change.metadata());
  }
  const bool changes_table = !change.empty();
  const sources::BatchEnd end = feed.Finish(change, next);
  if (keys) {
    keys->CheckValues(end);
  }
  if (rows && has_input && !options_.trial && (changes_table || is_edited || interval)) {
    RunAudits(session_, step_, &change, bindings, violations);
  }
  const kinds::Stage* stage = rows ? rows->stage.get() : nullptr;
  StoreRejects(change, {end.rejects, screened.quarantined,
                        stage != nullptr ? stage->rejects : std::nullopt});
  const int64_t refused = screened.rejected + (stage != nullptr ? stage->rejected_count : 0);
  const ModelResult tally = Tally(end.counts, refused, counts, violations);
  if (change.base() ? end.is_dispensable && !changes_table && !is_edited : !rows) {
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
  if (starts_over && !result_.is_staged) {
    SettleQuarantine();
  }
  if (rows) {
    writer.Settle(counts.total() > 0, rows->key);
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

void BatchRunner::NoteSchemaChange(const std::optional<schema::Schema>& old_columns) {
  if (old_columns) {
    const schema::Schema& columns = session_.warehouse().Pinned(agenda_.table)->schema();
    result_.Add({.schema_change = Join(table::SchemaDifferences(*old_columns, columns), ", ")});
  }
}

// Null unless another engine runs the query.
std::unique_ptr<kinds::Delegate> BatchRunner::Delegate() {
  constexpr const char* kOnSpark = "on Spark";
  if (!options_.is_on_spark) {
    return nullptr;
  }
  if (std::ranges::count(agenda_.reasons, kOnSpark) == 0) {
    agenda_.reasons.insert(agenda_.reasons.begin(), kOnSpark);
  }
  return spark::MakeJob(workspace_.spark(), session_, step_.model, agenda_.table,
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
    screened = ApplyRowRules(session_, step_.model, std::move(some), violations);
    return screened.rows.query;
  };
  if (!step_.kind->traits().mirrors_query()) {
    rows.query = admit(rows.query);
    return;
  }
  rows.admit = admit;
  rows.is_admitted = PassesRowRules(session_, step_.model, rows);
  rows.is_trial = options_.trial.has_value();
  rows.report = [this](const kinds::Strategy& strategy) {
    result_.is_full = !strategy.is_incremental;
    agenda_.reasons.push_back(strategy.reason);
  };
}

void BatchRunner::StoreRejects(const table::Change& change,
                               const std::vector<std::optional<std::string>>& queries) const {
  if ((!step_.quarantines() && !step_.waits) || options_.trial) {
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

void BatchRunner::Commit(table::Change& change, lake::Operation operation, table::Progress next,
                         const project::Bindings& bindings) {
  const UpstreamChanges& upstream_changes = agenda_.upstream_changes();
  ScheduleState schedule;
  TimeRanges written;
  bool is_restatement = false;
  if (agenda_.intervals) {
    schedule = agenda_.intervals->StateAfter(*bindings.interval, BytesWritten(change));
  }
  if (agenda_.intervals && !step_.kind->traits().replaces_table()) {
    written = schedule.last;
    is_restatement = agenda_.intervals->state().is_restating;
  } else if (!std::exchange(has_told_dependants_, true)) {
    const bool is_target = options_.role == RunOptions::Role::kBackfill;
    written = is_target ? TimeRanges(options_.window->In(bindings.zone)) : schedule.last;
    written =
        agenda_.is_redefined ? TimeRanges(kAllTime) : written.Union(upstream_changes.rewritten);
    is_restatement = is_target || upstream_changes.restated || upstream_changes.rebuilt;
  }
  schedule.ran_micros = bindings.now_micros;
  schedule.built_micros =
      ScheduleState::FromJson(next.schedule).built_micros.value_or(workspace_.NowMicros());
  next.schedule = schedule.ToJson();
  next.inputs = agenda_.inputs ? agenda_.inputs->Marks() : Json();
  TellDownstream(upstream_changes, table::NextBatch(change), written, is_restatement, next);
  table::WriteProgress(change, next, table::NextBatch(change));
  agenda_.version = change.Commit(std::move(operation))->version();
  result_.is_staged = agenda_.table != agenda_.published;
  if (result_.is_staged) {
    options_.unfinished = RunOptions::Unfinished::kContinue;
  } else {
    result_.version = agenda_.version;
  }
  if (agenda_.version == 0) {
    table::NoteFirstCommit(agenda_.table);
  }

  result_.batches += 1;
  agenda_.progress = std::move(next);
  options_.cache->verified_record = agenda_.progress.id;
  agenda_.replaces_rows = false;
  options_.rebuild_reason.reset();
  options_.restarts_source = false;
  if (agenda_.intervals) {
    agenda_.intervals->Advance(*bindings.interval, std::move(schedule));
  }
  result_.progress = SummarizeProgress(step_, agenda_.progress);
}

}  // namespace silt::run
