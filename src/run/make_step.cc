#include "run/make_step.h"

#include "base/hash.h"
#include "base/strings.h"
#include "run/checking/source_lookups.h"
#include "run/executing/removals.h"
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
         {"partitioned_by", "clustered_by", "physical_properties", "iceberg", "on_schema_change",
          "constraints", "freshness", "cron", "start", "end", "timezone"},
         "on a model of kind VIEW. Remove it, or add a kind such as FULL.");
}

void CheckSchedule(const Step& step) {
  const project::Model& model = step.model;
  const project::KindTraits traits = step.kind->traits();
  if (step.uses_intervals()) {
    if (traits.redo == project::Redo::kRepeatsRows) {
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

// A function gets all columns.
engine::ColumnUse ColumnUseOf(const Step& step) {
  if (step.model.function) {
    return {};
  }
  const auto when = [&](bool is_incremental) {
    return engine::ColumnUse::Of(
        project::ExpandBatchMacros(step.model.query, {.is_incremental = is_incremental}));
  };
  engine::ColumnUse use = when(false);
  if (!step.kind->traits().replaces_table() && step.model.batch_macros.contains("is_incremental")) {
    use.Include(when(true));
  }
  return use;
}

// Whether the query makes the same of a row whenever it comes.
bool IgnoresArrival(const Step& step, const engine::ColumnUse& use) {
  const engine::QueryFacts& facts = step.model.facts;
  return !step.model.function && !step.model.self_line && !facts.clock && !facts.randomness &&
         !facts.has_hidden_input && facts.tables.empty() && facts.files.empty() &&
         !use.named.contains(table::kChangeTypeColumn) &&
         !use.named.contains(table::kSequenceColumn);
}

sources::Consumer ConsumerOf(const Step& step, const project::Connections& connections) {
  const project::KindTraits traits = step.kind->traits();
  const project::Option* time = step.kind->time_option();
  engine::ColumnUse columns = ColumnUseOf(step);
  if (traits.takes_source_key &&
      (!IgnoresArrival(step, columns) || !step.model.facts.gatherings.empty())) {
    project::Place{step.model.place.file, step.model.query_line}.Fail(
        "the query of a REPLICA may only choose, compute and filter from each row by itself. Read "
        "the clock, other rows or other tables in a model on top of it.");
  }
  const bool ignores_arrival =
      traits.takes_source_key ||
      (traits.mirrors_source() && traits.batch_dependence == nullptr &&
       !step.model.kind.Flag("ignore_null_updates", false) && IgnoresArrival(step, columns));
  Json definition = step.model.parts;
  for (const char* part : {"source", "description", "layout"}) {
    definition.erase(part);
  }
  if (time != nullptr && traits.has_watermark()) {
    columns.named.insert(Lower(time->Names()[0]));
  }
  return {.kind = traits,
          .adds_up = step.model.kind.Find("when_matched") != nullptr,
          .uses_intervals = step.uses_intervals(),
          .ignores_arrival = ignores_arrival,
          .reads_metadata = step.reads_metadata(),
          .takes_whole_rows = traits.has_watermark(),
          .columns = std::move(columns),
          .key_origin = SourceColumnsOf(step.model, step.kind->key_columns()),
          .time_column = time != nullptr ? std::optional(*time) : std::nullopt,
          .model = step.model.DisplayName(),
          .definition = HashBytes(ToText(definition)).Hex(),
          .connections = connections};
}

// The kind must be able to take some rows of a batch later, by themselves.
bool CanWait(const Step& step) {
  const project::KindTraits traits = step.kind->traits();
  return !traits.replaces_table() && !traits.replaces_groups() && !traits.deletes_missing &&
         !traits.has_watermark() && !step.uses_intervals();
}

}  // namespace

Step MakeStep(project::Model model, const project::Connections& connections) {
  auto kind = kinds::MakeKind(model);
  Step step{std::move(model), std::move(kind)};
  const project::KindTraits traits = step.kind->traits();
  if (!traits.stores_rows()) {
    CheckView(step.model);
  }
  if (traits.replaces_table() || traits.mirrors_query()) {
    Refuse(step.model.header, {"on_schema_change"},
           "with a kind whose table always has the columns of its query. Remove it.");
  }
  if (step.model.source) {
    step.source = sources::MakeSource(*step.model.source, ConsumerOf(step, connections));
  }
  if (!step.source_traits().has_partitions) {
    step.model.kind.Refuse({"idle_timeout"}, "on a source without partitions");
  }
  step.waits = CanWait(step) && FindLookups(step.model).inner_line && step.model.lets_rows_wait;
  if (!step.waits && step.model.lets_rows_wait) {
    Refuse(step.model.header, {"max_wait"},
           "on a model whose rows of @source wait for no join. Remove it.");
  }
  CheckSchedule(step);
  if (const auto cause =
          spark::WhyNotOnSpark(step.model, traits, step.source_traits().runs_on_spark);
      cause && step.model.runs_on_spark) {
    step.model.header.Find("engine")->place().Fail(
        *cause +
        ". Remove engine spark, or move the large part of the work into a model of its own.");
  }
  return step;
}

}  // namespace silt::run
