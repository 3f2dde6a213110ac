#include "run/make_step.h"

#include "run/removals.h"
#include "spark/job.h"

namespace silt::run {
namespace {

void Refuse(const project::Clause& clause, std::initializer_list<std::string_view> options,
            std::string_view why) {
  for (const std::string_view name : options) {
    if (const project::Option* option = clause.Find(name)) {
      option->place().Fail(fmt::format("{} has no effect {}", name, why));
    }
  }
}

void CheckView(const project::Model& model) {
  if (model.source) {
    model.source->place().Fail(
        "a model of kind VIEW, which is the default, stores nothing, so it cannot "
        "keep what a source gives. Add a kind such as APPEND.");
  }
  if (model.uses_interval_macros()) {
    model.place.Fail(
        "a model of kind VIEW, which is the default, has no intervals for its time macros. Add a "
        "kind such as INCREMENTAL_BY_TIME_RANGE.");
  }
  Refuse(model.header,
         {"partitioned_by", "clustered_by", "physical_properties", "on_schema_change",
          "constraints", "freshness", "cron", "start", "end", "timezone"},
         "on a model of kind VIEW. Remove it, or add a kind such as FULL.");
}

void CheckSchedule(const Step& step) {
  const project::Model& model = step.model;
  const kinds::Traits traits = step.kind->traits();
  if (step.uses_intervals()) {
    if (traits.redo == kinds::Redo::kRepeatsRows) {
      Refuse(model.header, {"allow_partials"},
             "with this kind, which cannot write an interval twice. Remove it.");
    }
    return;
  }
  constexpr const char* kNoIntervals =
      "on a model without intervals. Remove it, or filter the query with time macros such as "
      "@start_ds and @end_ds.";
  Refuse(model.kind, {"lookback", "batch_size"}, kNoIntervals);
  Refuse(model.header, {"interval_unit", "allow_partials"}, kNoIntervals);
  if (!model.schedule.cron) {
    Refuse(model.header, {"start", "end"}, kNoIntervals);
  }
  const auto is_execution = [](const std::string& name) { return name.starts_with("execution_"); };
  if (!model.schedule.cron && !model.function &&
      std::ranges::none_of(model.batch_macros, is_execution)) {
    Refuse(model.header, {"timezone"}, kNoIntervals);
  }
}

}  // namespace

Step MakeStep(project::Model model, const project::Connections& connections) {
  auto kind = kinds::MakeKind(model);
  Step step{std::move(model), std::move(kind)};
  const kinds::Traits traits = step.kind->traits();
  if (!traits.stores_rows) {
    CheckView(step.model);
  }
  if (traits.replaces_table || traits.mirrors_query) {
    Refuse(step.model.header, {"on_schema_change"},
           "with a kind whose table always has the columns of its query. Remove it.");
  }
  if (step.model.source) {
    const project::Option* time = step.kind->time_option();
    step.source = sources::MakeSource(
        *step.model.source,
        {.is_keyed = traits.is_keyed,
         .adds_up = step.model.kind.Find("when_matched") != nullptr,
         .replaces_table = traits.replaces_table,
         .replaces_groups = traits.replaces_groups,
         .deletes_missing = traits.deletes_missing,
         .reads_exports = step.model.kind.name() == "SEED",
         .uses_intervals = step.uses_intervals(),
         .mirrors_source = traits.is_keyed && !traits.keeps_history && !traits.keeps_versions,
         .takes_late_events = traits.keeps_versions && !traits.keeps_history,
         .reads_metadata =
             step.reads_metadata() || (traits.rejects_rows && step.model.source->name() == "KAFKA"),
         .key_origin = SourceColumnsOf(step.model, step.kind->sort_columns()),
         .time_column = time != nullptr ? std::optional(*time) : std::nullopt,
         .model = step.model.DisplayName(),
         .connections = connections});
  }
  CheckSchedule(step);
  if (const auto cause = spark::WhyNotOnSpark(step.model, traits);
      cause && step.model.runs_on_spark) {
    step.model.header.Find("engine")->place().Fail(
        *cause +
        ". Remove engine spark, or move the large part of the work into a model of its own.");
  }
  return step;
}

}  // namespace silt::run
