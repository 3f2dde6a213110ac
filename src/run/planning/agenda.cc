#include "run/planning/agenda.h"

#include "base/ids.h"
#include "base/strings.h"
#include "run/executing/after_commit.h"
#include "run/executing/function_feed.h"
#include "run/executing/waiting_feed.h"
#include "run/notes.h"
#include "table/rebuild.h"

namespace silt::run {
namespace {

// The one batch of a model that has no source.
class NoSource final : public sources::Feed {
 public:
  sources::Pending Preview() override { return {.has_work = true}; }
  bool Next() override { return !std::exchange(is_done_, true); }
  std::optional<engine::Relation> Rows() override { return engine::Relation(); }
  sources::BatchEnd Finish(table::Change& /*change*/, table::Progress& /*progress*/) override {
    return {};
  }
  std::string Close() override { return ""; }

 private:
  bool is_done_ = false;
};

}  // namespace

Agenda::Agenda(Workspace& workspace, const Step& step, RunOptions options)
    : published(options.trial ? options.trial->table
                              : workspace.session().warehouse().TableNamed(step.model.name)),
      table(published),
      workspace_(workspace),
      step_(step),
      options_(std::move(options)),
      traits_(step.kind->traits()),
      now_micros_(workspace.NowMicros()) {
  workspace.session().warehouse().Refresh();
  version = table->LatestVersion();
  TakeUpRebuild();
  LoadProgress();
  if (options_.role == RunOptions::Role::kFollow && !version) {
    Idle("it has not been built yet");
  } else if (step.uses_intervals()) {
    PlanIntervals();
  } else if (options_.role == RunOptions::Role::kFollow && !traits_.replaces_table() &&
             step.source && step.source->inputs().empty()) {
    Idle("its source gives only what is new");
  } else if (!WaitsForTick() && (!step.source || traits_.replaces_table())) {
    PlanWholeQuery();
  }
}

void Agenda::Rebuild(const Step& step, std::string_view cause, RunOptions& options) {
  const project::KindTraits traits = step.kind->traits();
  if (traits.keeps_history && !traits.is_keyed()) {
    throw Error(
        "{}, and disable_restatement keeps this model from starting over. Rebuild it with "
        "--full-refresh.",
        cause);
  }
  if (traits.keeps_history) {
    options.restarts_source = true;
  } else {
    options.rebuild_reason = cause;
  }
}

void Agenda::Idle(std::string reason) {
  is_idle = true;
  reasons = {std::move(reason)};
}

bool Agenda::begins_staging() const {
  if (options_.stages_first_load && !version) {
    return true;
  }
  // The kinds that give all of their rows in one batch need no staging.
  return options_.rebuild_reason && version && !is_idle && !options_.trial &&
         !traits_.replaces_table() && !traits_.mirrors_query();
}

// A rebuild that has staged a batch is owed until it is published. It starts over where going on
// would mix the rows of two definitions, or leave out a backfill.
void Agenda::TakeUpRebuild() {
  using Unfinished = RunOptions::Unfinished;
  if (options_.trial || options_.unfinished == Unfinished::kIgnore) {
    return;
  }
  if (!version) {
    return TakeUpFirstLoad();
  }
  rebuilds = table::ListRebuilds(published);
  const bool is_own = options_.unfinished == Unfinished::kContinue;
  if (rebuilds.empty() && !is_own) {
    return;
  }
  const auto [staged, can_go_on] = table::FindRebuild(workspace_.session(), published, rebuilds,
                                                      DefinitionWithViews(workspace_, step_));
  owes_rebuild = staged != nullptr;
  // If another run has overtaken this one's rebuild, that is still to be done.
  if ((!owes_rebuild && !is_own) || options_.rebuild_reason) {
    return;
  }
  const bool is_ordinary = options_.role == RunOptions::Role::kRun && !options_.window;
  if (!is_own) {
    options_.role = RunOptions::Role::kRun;
    options_.window.reset();
  }
  if (!can_go_on || (!is_own && !is_ordinary)) {
    options_.rebuild_reason = "its unfinished rebuild starts over";
    return;
  }
  table = staged;
  version = workspace_.session().warehouse().Pinned(staged)->version();
  options_.unfinished = Unfinished::kContinue;
  reasons.emplace_back("its unfinished rebuild goes on");
}

void Agenda::TakeUpFirstLoad() {
  if (!step_.source_traits().holds_database_log) {
    return;
  }
  rebuilds = table::ListRebuilds(published);
  for (const lake::TablePtr& staged : options_.rebuild_reason ? decltype(rebuilds)() : rebuilds) {
    const lake::SnapshotPtr latest = table::StagedFirstLoad(workspace_.session(), staged);
    const auto staged_progress =
        latest ? table::ReadProgress(staged, latest->version()) : std::nullopt;
    if (staged_progress && staged_progress->definition == step_.model.digest) {
      table = staged;
      version = latest->version();
      options_.unfinished = RunOptions::Unfinished::kContinue;
      reasons.emplace_back("its unfinished first load goes on");
      return;
    }
  }
}

void Agenda::LoadProgress() {
  if (version && !options_.rebuild_reason) {
    progress = table::ReadProgress(table, *version).value_or(table::Progress());
  }
  const std::string source_type = step_.model.source ? step_.model.source->name() : "";
  if (progress.id != 0 && step_.source && !traits_.replaces_table() &&
      progress.source_type != source_type) {
    throw Error(
        "the table was not built from a source {}, so loading from that now would repeat its "
        "rows. Rebuild the model with --full-refresh.",
        source_type);
  }
  if (!step_.source && !progress.source_type.empty() && !traits_.is_keyed() &&
      !traits_.replaces_table() && !traits_.mirrors_query() &&
      traits_.redo == project::Redo::kRepeatsRows) {
    throw Error(
        "the table was built from a source {}, so adding the query's rows without that could "
        "repeat them. Rebuild the model with --full-refresh.",
        progress.source_type);
  }
  if (!version && !options_.rebuild_reason && !options_.trial) {
    table::CheckNeverLoaded(table);
  }
  if (progress.id == 0) {
    CheckMayAdopt();
    progress.build_id = NewId();
    reasons.push_back(options_.rebuild_reason.value_or(version ? "" : "first build"));
  }
  // What another kind has kept means nothing to this one.
  if (progress.kind_name != step_.model.kind.name()) {
    progress.kind = {};
  }
  progress.kind_name = step_.model.kind.name();
  if (options_.restarts_source) {
    progress.source = nullptr;
    progress.state_files.clear();
    progress.waiting = {};
  }
  progress.source_type = source_type;
  replaces_rows = options_.rebuild_reason || traits_.replaces_table();
  is_full = replaces_rows || progress.id == 0 || table != published;
}

// Rows that another program has loaded may be the very ones that the source now gives.
void Agenda::CheckMayAdopt(std::string_view cause) const {
  constexpr const char* kAdoptProperty = "silt.adopt";
  if (!version || options_.rebuild_reason || traits_.is_keyed() ||
      traits_.redo != project::Redo::kRepeatsRows) {
    return;
  }
  const auto adopts = step_.model.properties.find(kAdoptProperty);
  if ((adopts == step_.model.properties.end() || !EqualsIgnoreCase(adopts->second, "true")) &&
      !workspace_.session().warehouse().Pinned(table)->files().empty()) {
    throw Error(
        "the table has rows that this model did not load as it is defined now{}, and appending "
        "could repeat them. Replace them with --full-refresh, or keep them by adding "
        "physical_properties ({} = true).",
        cause, kAdoptProperty);
  }
}

const UpstreamChanges& Agenda::upstream_changes() {
  if (!upstream_changes_) {
    upstream_changes_ = LookUpstream(workspace_, step_, progress);
    if (!options_.assumed_backfill.empty()) {
      upstream_changes_->rewritten = upstream_changes_->rewritten.Union(options_.assumed_backfill);
      upstream_changes_->restated = upstream_changes_->writer = "a table that it reads";
    }
  }
  return *upstream_changes_;
}

std::vector<std::string> Agenda::EditedParts() const {
  std::vector<std::string> edited;
  for (const auto& [name, digest] : step_.model.parts) {
    if (progress.parts.is_object() && progress.parts.value(name, digest) != digest) {
      edited.push_back(name);
    }
  }
  if (edited.empty() && inputs && progress.id != 0 && progress.definition != inputs->definition()) {
    edited.emplace_back("a view that it reads");
  }
  return edited;
}

bool Agenda::WaitsForTick() {
  const project::Schedule& schedule = step_.model.schedule;
  if (!schedule.cron || options_.role != RunOptions::Role::kRun || options_.window ||
      options_.trial || (options_.compares && step_.source) || table != published ||
      options_.is_catching_up || workspace_.branch() != nullptr) {
    return false;
  }
  // A source's run may have been cut short after some of its batches, so only the note counts.
  const Json note = Note(workspace_, step_.model.name, "ticks").Read();
  std::optional<int64_t> ran =
      step_.source ? std::nullopt : ScheduleState::FromJson(progress.schedule).ran_micros;
  if (note.is_object() && note.value("build_id", "") == progress.build_id) {
    ran = std::max(ran, Member<int64_t>(note, "ran_at"));
  }
  const int64_t tick = schedule.cron->LastTick(now_micros_, schedule.zone);
  const bool is_edited = (traits_.replaces_table() || traits_.mirrors_query()) &&
                         progress.parts != Json(step_.model.parts);
  is_tick_due = ran < tick || ran > now_micros_ || is_edited;
  if (step_.uses_intervals() || options_.rebuild_reason) {
    return !is_tick_due;
  }
  if (now_micros_ < schedule.start_micros) {
    Idle("it starts at " + schedule.zone.Show(*schedule.start_micros));
  } else if (schedule.end_micros && tick > schedule.end_micros && progress.id != 0) {
    Idle("it has reached its end");
  } else if (!is_tick_due) {
    Idle("it has run since its last tick, at " + schedule.zone.Show(tick));
  }
  return is_idle;
}

// Empty where the reason has been given already.
std::optional<std::string> Agenda::FindChange() {
  inputs.emplace(workspace_, step_);
  if (progress.id == 0) {
    return "";
  }
  if ((replaces_rows || traits_.mirrors_query()) && progress.definition != inputs->definition()) {
    is_redefined = std::ranges::any_of(EditedParts(), [](const std::string& part) {
      return part != "description" && part != "layout";
    });
    return "its definition changed";
  }
  if (options_.role == RunOptions::Role::kBackfill) {
    return "backfill";
  }
  if (auto change = inputs->ChangeSince(progress.inputs)) {
    return change;
  }
  if (traits_.mirrors_query() &&
      inputs->SeesTimePass(ScheduleState::FromJson(progress.schedule).ran_micros.value_or(0),
                           now_micros_)) {
    return "the clock has moved on";
  }
  if (step_.kind->WasEdited(table, progress.kind) ||
      (traits_.replaces_table() &&
       table::WasChangedByOthers(table, VersionAfterStatements(workspace_, step_, progress)))) {
    return "its table changed";
  }
  if (is_tick_due && inputs->reads_clock()) {
    return "its cron is due, and it reads the clock";
  }
  return options_.assumed_backfill.empty() ? std::nullopt
                                           : std::optional<std::string>("an input is backfilled");
}

void Agenda::PlanWholeQuery() {
  const auto change = FindChange();
  if (change && !replaces_rows && !traits_.mirrors_query() && !traits_.keeps_history &&
      progress.id != 0) {
    if (upstream_changes().rebuilt) {
      throw sources::RebuildNeeded("{} was rebuilt", *upstream_changes().rebuilt);
    }
    if (upstream_changes().restated) {
      throw sources::RebuildNeeded("{} was backfilled", *upstream_changes().restated);
    }
  }
  if (change) {
    reasons.push_back(*change);
    reads_whole_inputs = true;
  } else {
    Idle("no input changed");
  }
}

void Agenda::CheckMayContinue(const ScheduleState& state) {
  const bool can_redo = traits_.redo != project::Redo::kRepeatsRows;
  if (!can_redo && !traits_.is_keyed() && state.cut != CutOf(step_)) {
    CheckMayAdopt(" (its kind, timezone or length of intervals has changed)");
  }
  if (replaces_rows || traits_.keeps_history) {
    return;
  }
  if (upstream_changes().rebuilt && !traits_.replaces_intervals()) {
    throw sources::RebuildNeeded("{} was rebuilt", *upstream_changes().rebuilt);
  }
  if (!can_redo && !upstream_changes().rewritten.Intersection(state.done).empty()) {
    throw sources::RebuildNeeded("{} wrote finished intervals again", upstream_changes().writer);
  }
}

void Agenda::PlanIntervals() {
  ScheduleState state = ScheduleState::FromJson(progress.schedule);
  if (progress.id != 0) {
    CheckMayContinue(state);
  } else if (version && !step_.model.schedule.start_micros) {
    state.first_micros =
        ScheduleState::FromJson(workspace_.ProgressOf(step_).schedule).first_micros;
  }
  RunOptions options = options_;
  // A rebuild that a backfill brings about covers all that is due.
  if (options.role == RunOptions::Role::kFollow && options.rebuild_reason) {
    options.role = RunOptions::Role::kRun;
  }
  intervals.emplace(step_, state, options, upstream_changes(), now_micros_);
  if (traits_.replaces_table() && !options.trial) {
    const auto change = FindChange();
    if (change || !intervals->todo().empty()) {
      intervals->TakeAllAtOnce();
      reasons.push_back(change.value_or(""));
    }
  }
  if (step_.model.schedule.allows_partials && options.role == RunOptions::Role::kRun &&
      !options.trial) {
    const bool waits = WaitsForTick();
    if ((FindChange() && !waits) || !intervals->todo().empty()) {
      intervals->AddPartial();
    }
  }
  if (!intervals->todo().empty()) {
    if (progress.id != 0 && options.role != RunOptions::Role::kBackfill &&
        upstream_changes().rebuilt) {
      reasons.push_back(*upstream_changes().rebuilt + " was rebuilt");
    } else if (intervals->state().is_restating) {
      reasons.emplace_back("backfill");
    }
    reasons.push_back(step_.model.schedule.Show(intervals->todo()));
  } else if (progress.id != 0) {
    Idle(options.role == RunOptions::Role::kFollow ? "it has finished none of those intervals"
                                                   : intervals->IdleReason());
  } else {
    reasons.push_back(intervals->IdleReason());
  }
}

std::unique_ptr<sources::Feed> Agenda::OpenFeed(const std::optional<TimeRange>& interval) const {
  project::Bindings bindings = step_.model.Bind(now_micros_);
  bindings.interval = interval;
  sources::FeedRequest request{
      .session = workspace_.session(),
      .target = table,
      .published = published,
      .may_be_given_up =
          [this] {
            return table != published ||
                   (version && workspace_.promotions().MayReplace(published, *version));
          },
      .progress = replaces_rows ? table::Progress() : progress,
      .replaces_rows = replaces_rows,
      // Audits would judge a part for the whole, and rejected rows would be seen too soon.
      .may_stage = (!version || table != published) && !options_.trial &&
                   workspace_.branch() == nullptr && step_.model.audits.empty() &&
                   !step_.quarantines() && !step_.waits,
      .now_micros = now_micros_,
      .bindings = bindings,
      .is_trial = options_.trial || workspace_.branch() != nullptr,
      .is_discarded = options_.trial.has_value(),
      .compares = options_.compares,
      .takes_small_steps = options_.trial && options_.trial->takes_small_steps,
      // A promotion and a purge can carry over only a cursor at its table's newest version.
      .marks_idle_commits =
          options_.trial || workspace_.branch() != nullptr || options_.is_catching_up,
      .wants_batch = step_.kind->IsDue(progress.kind, now_micros_),
      .connection_cache = options_.should_yield ? &options_.cache->connection : nullptr,
      .clients = options_.clients,
      .shared_log = options_.shared_log};
  if (options_.trial && !options_.trial->source_schema.is_null()) {
    request.progress.source = {{"schema", options_.trial->source_schema}};
  }
  std::unique_ptr<sources::Feed> feed =
      step_.source ? step_.source->Open(request) : std::make_unique<NoSource>();
  if ((step_.waits || !request.progress.waiting.marks.is_null()) && !options_.trial) {
    return WithWaitingRows(workspace_, step_, request, std::move(feed));
  }
  return step_.model.function ? ThroughFunction(workspace_, step_, request, std::move(feed))
                              : std::move(feed);
}

}  // namespace silt::run
