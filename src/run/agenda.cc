#include "run/agenda.h"

#include "base/ids.h"
#include "base/strings.h"
#include "run/after_commit.h"
#include "run/function_feed.h"
#include "run/notes.h"
#include "run/waiting_feed.h"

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

Agenda::Agenda(Workspace& workspace, const Step& step, const Orders& orders)
    : log(orders.trial ? orders.trial->log : workspace.engine().warehouse().LogOf(step.model.name)),
      workspace_(workspace),
      step_(step),
      orders_(orders),
      traits_(step.kind->traits()),
      now_micros_(workspace.NowMicros()) {
  workspace.engine().warehouse().Refresh();
  LoadProgress();
  if (orders.role == Orders::Role::kFollow && !version) {
    Idle("it has not been built yet");
  } else if (step.uses_intervals()) {
    PlanIntervals();
  } else if (orders.role == Orders::Role::kFollow && !traits_.replaces_table && step.source &&
             step.source->inputs().empty()) {
    Idle("its source gives only what is new");
  } else if (!WaitsForTick() && (!step.source || traits_.replaces_table)) {
    PlanWholeQuery();
  }
}

void Agenda::Rebuild(const Step& step, std::string_view cause, Orders& orders) {
  const kinds::Traits traits = step.kind->traits();
  if (traits.keeps_history && !traits.is_keyed) {
    throw Error(
        "{}, and disable_restatement keeps this model from starting over. Rebuild it with "
        "--full-refresh.",
        cause);
  }
  if (traits.keeps_history) {
    orders.restarts_source = true;
  } else {
    orders.rebuild_reason = cause;
  }
}

void Agenda::Idle(std::string reason) {
  is_idle = true;
  reasons = {std::move(reason)};
}

void Agenda::LoadProgress() {
  version = log.ListTail().LatestVersion();
  if (version && !orders_.rebuild_reason) {
    progress = table::ReadProgress(log, *version).value_or(table::Progress());
  }
  const std::string source_type = step_.model.source ? step_.model.source->name() : "";
  if (progress.id != 0 && step_.source && !traits_.replaces_table &&
      progress.source_type != source_type) {
    throw Error(
        "the table was not built from a source {}, so loading from that now would repeat its "
        "rows. Rebuild the model with --full-refresh.",
        source_type);
  }
  if (!step_.source && !progress.source_type.empty() && !traits_.is_keyed &&
      !traits_.replaces_table && !traits_.mirrors_query &&
      traits_.redo == kinds::Redo::kRepeatsRows) {
    throw Error(
        "the table was built from a source {}, so adding the query's rows without that could "
        "repeat them. Rebuild the model with --full-refresh.",
        progress.source_type);
  }
  if (!version && !orders_.rebuild_reason && !orders_.trial) {
    table::CheckNeverLoaded(log);
  }
  if (progress.id == 0) {
    CheckMayAdopt();
    progress.build_id = NewId();
    reasons.push_back(orders_.rebuild_reason.value_or(version ? "" : "first build"));
  }
  // What another kind has kept means nothing to this one.
  if (progress.kind_name != step_.model.kind.name()) {
    progress.kind = {};
  }
  progress.kind_name = step_.model.kind.name();
  if (orders_.restarts_source) {
    progress.source = nullptr;
    progress.state_files.clear();
    progress.waiting = {};
  }
  progress.source_type = source_type;
  replaces_rows = orders_.rebuild_reason || traits_.replaces_table;
  is_full = replaces_rows || progress.id == 0;
}

// Rows that another program has loaded may be the very ones that the source now gives.
void Agenda::CheckMayAdopt(std::string_view cause) const {
  constexpr const char* kAdoptProperty = "silt.adopt";
  if (!version || orders_.rebuild_reason || traits_.is_keyed ||
      traits_.redo != kinds::Redo::kRepeatsRows) {
    return;
  }
  const auto adopts = step_.model.properties.find(kAdoptProperty);
  if ((adopts == step_.model.properties.end() || !EqualsIgnoreCase(adopts->second, "true")) &&
      !workspace_.engine().warehouse().Pinned(log)->files().empty()) {
    throw Error(
        "the table has rows that this model did not load as it is defined now{}, and appending "
        "could "
        "repeat them. Replace them with --full-refresh, or keep them by adding physical_properties "
        "({} = "
        "true).",
        cause, kAdoptProperty);
  }
}

const News& Agenda::news() {
  if (!news_) {
    news_ = LookUpstream(workspace_, step_, progress);
    if (!orders_.assumed_backfill.empty()) {
      news_->rewritten = news_->rewritten.Union(orders_.assumed_backfill);
      news_->restated = news_->writer = "a table that it reads";
    }
  }
  return *news_;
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
  if (!schedule.cron || orders_.role != Orders::Role::kRun || orders_.window || orders_.trial ||
      (orders_.compares && step_.source)) {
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
  const bool is_edited = (traits_.replaces_table || traits_.mirrors_query) &&
                         progress.parts != Json(step_.model.parts);
  is_tick_due = ran < tick || ran > now_micros_ || is_edited;
  if (step_.uses_intervals() || orders_.rebuild_reason) {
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
  if ((replaces_rows || traits_.mirrors_query) && progress.definition != inputs->definition()) {
    is_redefined = std::ranges::any_of(EditedParts(), [](const std::string& part) {
      return part != "description" && part != "layout";
    });
    return "its definition changed";
  }
  if (orders_.role == Orders::Role::kBackfill) {
    return "backfill";
  }
  if (auto change = inputs->ChangeSince(progress.inputs)) {
    return change;
  }
  if (traits_.mirrors_query &&
      inputs->SeesTimePass(ScheduleState::FromJson(progress.schedule).ran_micros.value_or(0),
                           now_micros_)) {
    return "the clock has moved on";
  }
  if (step_.kind->WasEdited(log, progress.kind) ||
      (traits_.replaces_table &&
       table::WasChangedByOthers(log, VersionAfterStatements(workspace_, step_, progress)))) {
    return "its table changed";
  }
  if (is_tick_due && inputs->reads_clock()) {
    return "its cron is due, and it reads the clock";
  }
  return orders_.assumed_backfill.empty() ? std::nullopt
                                          : std::optional<std::string>("an input is backfilled");
}

void Agenda::PlanWholeQuery() {
  const auto change = FindChange();
  if (change && !replaces_rows && !traits_.mirrors_query && !traits_.keeps_history &&
      progress.id != 0) {
    if (news().rebuilt) {
      throw sources::RebuildNeeded("{} was rebuilt", *news().rebuilt);
    }
    if (news().restated) {
      throw sources::RebuildNeeded("{} was backfilled", *news().restated);
    }
  }
  if (change) {
    reasons.push_back(*change);
    inputs->PinAsBefore();
  } else {
    Idle("no input changed");
  }
}

void Agenda::CheckMayContinue(const ScheduleState& state) {
  const bool can_redo = traits_.redo != kinds::Redo::kRepeatsRows;
  if (!can_redo && !traits_.is_keyed && state.cut != CutOf(step_)) {
    CheckMayAdopt(" (its kind, timezone or length of intervals has changed)");
  }
  if (replaces_rows || traits_.keeps_history) {
    return;
  }
  if (news().rebuilt && !traits_.replaces_intervals) {
    throw sources::RebuildNeeded("{} was rebuilt", *news().rebuilt);
  }
  if (!can_redo && !news().rewritten.Intersection(state.done).empty()) {
    throw sources::RebuildNeeded("{} wrote finished intervals again", news().writer);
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
  Orders orders = orders_;
  // A rebuild that a backfill brings about covers all that is due.
  if (orders.role == Orders::Role::kFollow && orders.rebuild_reason) {
    orders.role = Orders::Role::kRun;
  }
  intervals.emplace(step_, state, orders, news(), now_micros_);
  if (traits_.replaces_table && !orders.trial) {
    const auto change = FindChange();
    if (change || !intervals->todo().empty()) {
      intervals->TakeAllAtOnce();
      reasons.push_back(change.value_or(""));
    }
  }
  if (step_.model.schedule.allows_partials && orders.role == Orders::Role::kRun && !orders.trial) {
    const bool waits = WaitsForTick();
    if ((FindChange() && !waits) || !intervals->todo().empty()) {
      intervals->AddPartial();
    }
  }
  if (!intervals->todo().empty()) {
    if (progress.id != 0 && orders.role != Orders::Role::kBackfill && news().rebuilt) {
      reasons.push_back(*news().rebuilt + " was rebuilt");
    } else if (intervals->state().is_restating) {
      reasons.emplace_back("backfill");
    }
    reasons.push_back(step_.model.schedule.Show(intervals->todo()));
  } else if (progress.id != 0) {
    Idle(orders.role == Orders::Role::kFollow ? "it has finished none of those intervals"
                                              : intervals->IdleReason());
  } else {
    reasons.push_back(intervals->IdleReason());
  }
}

std::unique_ptr<sources::Feed> Agenda::OpenFeed(const std::optional<TimeRange>& interval) const {
  project::Bindings bindings = step_.model.Bind(now_micros_);
  bindings.interval = interval;
  sources::FeedRequest request{
      .engine = workspace_.engine(),
      .target = log,
      .progress = replaces_rows ? table::Progress() : progress,
      .replaces_rows = replaces_rows,
      .now_micros = now_micros_,
      .bindings = bindings,
      .is_trial = orders_.trial.has_value(),
      .compares = orders_.compares,
      .takes_small_steps = orders_.trial && orders_.trial->takes_small_steps,
      .wants_batch = step_.kind->IsDue(progress.kind, now_micros_),
      .warm = orders_.should_yield ? &workspace_.warm[step_.model.DisplayName()] : nullptr};
  if (orders_.trial && !orders_.trial->source_schema.is_null()) {
    request.progress.source = {{"schema", orders_.trial->source_schema}};
  }
  std::unique_ptr<sources::Feed> feed =
      step_.source ? step_.source->Open(request) : std::make_unique<NoSource>();
  if ((step_.waits || !request.progress.waiting.marks.is_null()) && !orders_.trial) {
    return WithWaitingRows(workspace_, step_, request, std::move(feed));
  }
  return step_.model.function ? ThroughFunction(workspace_, step_, request, std::move(feed))
                              : std::move(feed);
}

}  // namespace silt::run
