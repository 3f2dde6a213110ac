#include "run/planning/logic.h"

#include <array>

#include "base/hash.h"
#include "base/strings.h"
#include "run/notes.h"
#include "run/planning/intervals.h"
#include "run/planning/through_views.h"

namespace silt::run {
namespace {

std::string OwnLogic(const Step& step) {
  // These say how and when rows are taken in, and not what becomes of them.
  static const std::vector<std::string> kTuning = {"max_files_per_batch",
                                                   "max_bytes_per_batch",
                                                   "max_messages_per_batch",
                                                   "batch_size",
                                                   "lookback",
                                                   "clean_source",
                                                   "archive_path",
                                                   "retention",
                                                   "group_id",
                                                   "on_data_loss",
                                                   "on_unknown_row",
                                                   "max_shrink_percent",
                                                   "refresh",
                                                   "connection",
                                                   "disable_restatement"};
  const project::Model& model = step.model;
  project::Clause filters("FILTERS", {});
  for (const project::RowRule& rule : model.row_rules) {
    if (rule.action == project::RowRule::Action::kDrop ||
        rule.action == project::RowRule::Action::kQuarantine) {
      filters.Add({"constraint", rule.condition, rule.place});
    }
  }
  if (const project::Option* zone = model.header.Find("timezone");
      zone != nullptr && !model.batch_macros.empty()) {
    filters.Add(*zone);
  }
  return ToText({model.source ? model.source->NormalForm(kTuning) : "",
                 model.kind.NormalForm(kTuning), filters.NormalForm(), model.parts.at("query"),
                 model.parts.at("macros"), model.parts.at("columns")});
}

// The other kinds compute all of their rows again after an edit.
bool MayMixLogics(const Step& step) {
  const project::KindTraits traits = step.kind->traits();
  return traits.stores_rows() && !traits.replaces_table() && !traits.mirrors_query() &&
         (!traits.takes_source_key || step.source_traits().reads_events);
}

}  // namespace

Logic Logic::FromJson(const Json& json) {
  return {Member<std::string>(json, "digest").value_or(""), Member<int64_t>(json, "since"),
          TimeRanges::FromJson(Member<Json>(json, "old_intervals").value_or(Json()))};
}

Json Logic::ToJson() const {
  Json json = {{"digest", digest}};
  SetIfPresent(json, "since", since_version);
  if (!old_intervals.empty()) {
    json["old_intervals"] = old_intervals.ToJson();
  }
  return json;
}

std::string LogicDigest(const Pipeline& pipeline, const Step& step) {
  return HashBytes(ThroughViews(pipeline, step, OwnLogic)).Hex();
}

bool HasOtherLogic(const Pipeline& pipeline, const Step& step, const table::Progress& progress) {
  if (const Logic logic = Logic::FromJson(progress.logic); !logic.digest.empty()) {
    return logic.digest != LogicDigest(pipeline, step);
  }
  return std::ranges::any_of(std::array{"source", "kind", "query", "macros", "columns"},
                             [&](const char* part) {
                               const auto digest = Member<std::string>(progress.parts, part);
                               return digest && *digest != step.model.parts.at(part);
                             });
}

Logic LogicAfter(const Pipeline& pipeline, const Step& step, const table::Progress& progress,
                 const table::Change& change, bool keeps_rows,
                 const std::optional<TimeRange>& interval) {
  const std::string digest = LogicDigest(pipeline, step);
  if (!keeps_rows || !change.has_rows() || !MayMixLogics(step)) {
    return {digest};
  }
  Logic logic = Logic::FromJson(progress.logic);
  logic.digest = digest;
  if (HasOtherLogic(pipeline, step, progress)) {
    logic.since_version = change.base()->version() + 1;
    logic.old_intervals = step.kind->traits().replaces_intervals()
                              ? ScheduleState::FromJson(progress.schedule).done
                              : TimeRanges();
  }
  if (interval && !logic.old_intervals.empty()) {
    logic.old_intervals = logic.old_intervals.Without(TimeRanges(*interval));
    logic.since_version = logic.old_intervals.empty() ? std::nullopt : logic.since_version;
  }
  return logic;
}

std::optional<int64_t> MixedSince(const Pipeline& pipeline, const Step& step,
                                  const table::Progress& progress, int64_t version) {
  if (!MayMixLogics(step)) {
    return std::nullopt;
  }
  return HasOtherLogic(pipeline, step, progress) && progress.fed_micros
             ? version + 1
             : Logic::FromJson(progress.logic).since_version;
}

std::string DescribeMixedLogic(const std::string& model, int64_t since_version) {
  return fmt::format(
      "it follows its present definition from version {1} on, and older rows an earlier one. "
      "Rebuild them with silt run {0} --full-refresh, or keep them with silt accept {0}.",
      model, since_version);
}

bool AcceptMixedLogic(Workspace& workspace, const Step& step) {
  const auto lock = LockModel(workspace, step.model.name);
  const lake::SnapshotPtr latest = workspace.session().warehouse().Require(step.model.name);
  table::Progress progress =
      table::ReadProgress(latest->table(), latest->version()).value_or(table::Progress());
  if (!MixedSince(workspace.pipeline(), step, progress, latest->version())) {
    return false;
  }
  table::Change change(workspace.session(), latest->table());
  progress.logic = Logic{LogicDigest(workspace.pipeline(), step)}.ToJson();
  table::WriteProgress(change, progress, table::NextBatch(change));
  change.Commit({.name = "ACCEPT DEFINITION"});
  return true;
}

}  // namespace silt::run
