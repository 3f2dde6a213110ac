#include "run/checking/verify.h"

#include <array>

#include "base/ids.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "run/executing/model_run.h"
#include "run/planning/agenda.h"
#include "run/planning/through_views.h"
#include "storage/path.h"
#include "table/bags.h"
#include "table/constraints.h"
#include "table/evolution.h"
#include "table/file_digests.h"
#include "table/upsert.h"

namespace silt::run {
namespace {

using Outcome = Verdict::Outcome;

class Verifier {
 public:
  Verifier(Workspace& workspace, const Step& step)
      : workspace_(workspace),
        session_(workspace.session()),
        step_(step),
        table_(session_.warehouse().TableNamed(step.model.name)) {}

  Verdict Run() {
    session_.warehouse().Refresh();
    stored_ = session_.warehouse().Pinned(table_);
    if (!stored_) {
      return {.outcome = Outcome::kUnverifiable, .detail = "it has not been built yet"};
    }
    table::CheckDigests(table_, stored_->files());
    progress_ = table::ReadProgress(table_, stored_->version()).value_or(table::Progress());
    // Calling an API again may have effects, and need not give the same rows.
    if (step_.model.function &&
        (step_.model.facts.has_hidden_input ||
         (progress_.function.is_object() && !progress_.function["state"].empty()))) {
      return {.outcome = Outcome::kUnverifiable,
              .detail = "its function keeps a state, or names no input"};
    }
    Verdict verdict = Try(false);
    // A later file may have replaced what an earlier one brought, which one batch cannot show.
    const project::KindTraits traits = step_.kind->traits();
    if (verdict.outcome != Outcome::kEqual && step_.source && step_.source->inputs().empty() &&
        (traits.is_keyed() || traits.replaces_groups())) {
      Verdict stepwise = Try(true);
      if (verdict.outcome == Outcome::kFailed) {
        verdict = std::move(stepwise);
      } else if (stepwise.outcome == Outcome::kEqual && !traits.deletes_missing) {
        return {.outcome = Outcome::kUnverifiable,
                .detail =
                    "it has the rows that its input gives batch by batch, but --full-refresh would "
                    "take all at once and give others. max_files_per_batch 1 makes the two agree."};
      }
    }
    if (verdict.outcome == Outcome::kEqual && !left_out_.empty()) {
      return {.outcome = Outcome::kUnverifiable,
              .detail = fmt::format("the clock gives {}; the other columns are equal",
                                    Join(left_out_, " and "))};
    }
    if (verdict.outcome == Outcome::kEqual) {
      return verdict;
    }
    if (const auto obstacle = Obstacle(verdict)) {
      return {.outcome = Outcome::kUnverifiable, .detail = *obstacle};
    }
    if (step_.source_traits().reads_files && progress_.batch() > 1 && !traits.replaces_table() &&
        Try(false, progress_.source["schema"]).outcome == Outcome::kEqual) {
      return {
          .outcome = Outcome::kUnverifiable,
          .detail =
              "it has the rows that its files give under the types that the first ones settled, "
              "but --full-refresh would infer other types from all of them. schema_hints make "
              "the two agree."};
    }
    if (verdict.outcome == Outcome::kDiffers) {
      verdict.detail += Hint(verdict);
    }
    return verdict;
  }

 private:
  Verdict Try(bool takes_small_steps, const Json& source_schema = {}) {
    Trial trial{session_.warehouse().TableAt(storage::JoinPath(session_.ScratchFolder(), NewId())),
                WrittenIntervals(), takes_small_steps};
    trial.source_schema = source_schema;
    // A view holds what its query gave when it last ran.
    if (step_.kind->traits().mirrors_query()) {
      trial.now_micros = ScheduleState::FromJson(progress_.schedule).ran_micros;
    }
    Verdict verdict;
    try {
      ModelResult result;
      RunStoredModel(workspace_, step_, {.trial = trial}, result);
      left_out_.clear();
      verdict = Compare(session_.warehouse().Pinned(trial.table));
      if (verdict.outcome == Outcome::kDiffers) {
        left_out_ = ClockColumns();
      }
      if (!left_out_.empty()) {
        verdict = Compare(session_.warehouse().Pinned(trial.table));
      }
    } catch (const Error& error) {
      lacks_table_ = dynamic_cast<const engine::MissingTableError*>(&error) != nullptr;
      has_tie_ = dynamic_cast<const table::KeyTieError*>(&error) != nullptr;
      verdict = {.outcome = Outcome::kFailed, .detail = error.what()};
    }
    table_->storage().RemoveFolder(trial.table->root());
    return verdict;
  }

  // If the query uses the clock for nothing but these columns.
  std::vector<std::string> ClockColumns() const {
    const engine::QueryFacts& facts = step_.model.facts;
    std::vector<std::string> names;
    int calls = 0;
    for (const engine::NamedOutput& output : facts.outputs) {
      const std::vector<engine::Token> tokens = engine::Tokenize(step_.model.query);
      const auto is_use = [&](const engine::Token& token) {
        return EqualsIgnoreCase(token.Value(), output.name);
      };
      if (output.clock_calls > 0 && schema::FindField(stored_->schema(), output.name) != nullptr &&
          std::ranges::count_if(tokens, is_use) == 1) {
        names.push_back(output.name);
        calls += output.clock_calls;
      }
    }
    const auto is_view = [&](const engine::TableUse& use) {
      return session_.warehouse().HasView(use.name);
    };
    const bool is_all = calls == facts.clock_calls && !facts.randomness &&
                        std::ranges::none_of(facts.tables, is_view) &&
                        names.size() < stored_->schema().size();
    return is_all ? names : std::vector<std::string>();
  }

  TimeRanges WrittenIntervals() const {
    const ScheduleState state = ScheduleState::FromJson(progress_.schedule);
    return state.done.Union(state.last).Union(state.backfill);
  }

  // Whether the query, or a view that it reads, may add up floating-point numbers.
  bool Aggregates(const Step& step) const {
    const auto is_aggregate = [&](const std::string& name) {
      return session_.LookUpFunction(name).kind >= engine::FunctionFacts::Kind::kAggregate;
    };
    bool aggregates = false;
    ThroughViews(workspace_.pipeline(), step, [&](const Step& each) {
      const engine::QueryFacts& facts = each.model.facts;
      aggregates = aggregates || !facts.gatherings.empty() || each.model.function ||
                   each.model.kind.Find("when_matched") != nullptr ||
                   std::ranges::any_of(facts.functions, is_aggregate);
      return "";
    });
    return aggregates;
  }

  // Such sums depend on their order. This takes out the pairs of a missing and an extra row that
  // differ by no more than that.
  static std::string WithoutNoise(const schema::Schema& columns, const std::string& differences) {
    std::string exact = "NULL";
    std::string floating = "NULL";
    std::string is_close = "count(*) OVER pair = 2";
    for (const schema::Field& column : columns) {
      const std::string name = engine::QuoteName(column.name);
      (column.type.IsFloating() ? floating : exact) += ", " + name;
      if (column.type.IsFloating()) {
        is_close += fmt::format(
            " AND count({0}) OVER pair <> 1 AND (max({0}) OVER pair IS NOT DISTINCT FROM min({0}) "
            "OVER pair OR isfinite(max(abs({0})) OVER pair) AND max({0}::DOUBLE) OVER pair - "
            "min({0}) OVER pair <= {1} * max(abs({0})) OVER pair)",
            name, column.type.id == schema::TypeId::kFloat ? "1e-6" : "1e-12");
      }
    }
    return fmt::format(
        "SELECT {0}, sign({1})::BIGINT AS {1} FROM (SELECT *, row_number() OVER (PARTITION BY {2}, "
        "sign({1}) ORDER BY row({3})) AS __silt_rank FROM (SELECT *, unnest(range(abs({1}))) FROM "
        "{4})) WINDOW pair AS (PARTITION BY {2}, __silt_rank) QUALIFY NOT ({5})",
        engine::QuoteNames(schema::FieldNames(columns)), table::kWeightColumn, exact, floating,
        differences, is_close);
  }

  // A cast to the table's type could round a difference away.
  static void WidenToShowDifferences(schema::Schema& columns, const schema::Schema& fresh_columns) {
    for (schema::Field& column : columns) {
      const schema::Field* fresh = schema::FindField(fresh_columns, column.name);
      if (fresh == nullptr || schema::SameType(column.type, fresh->type) ||
          schema::IsWidening(fresh->type, column.type)) {
        continue;
      }
      if (column.type.IsNested() && column.type.id == fresh->type.id) {
        WidenToShowDifferences(column.type.children, fresh->type.children);
      } else {
        column.type = schema::IsWidening(column.type, fresh->type)
                          ? fresh->type
                          : schema::DataType{schema::TypeId::kString};
      }
    }
  }

  // How the table's columns differ from those of a rebuild, but for their order.
  std::vector<std::string> LayoutDifferences(const lake::Snapshot& recomputed) const {
    std::vector<std::string> differences =
        table::SchemaDifferences(Sorted(stored_->schema()), Sorted(recomputed.schema()));
    if (recomputed.metadata().partition_columns != stored_->metadata().partition_columns) {
      differences.emplace_back("has other partitions");
    }
    return differences;
  }

  static schema::Schema Sorted(schema::Schema fields) {
    std::ranges::sort(fields, {}, [](const schema::Field& field) { return Lower(field.name); });
    for (schema::Field& field : fields) {
      field.type.children = Sorted(std::move(field.type.children));
    }
    return fields;
  }

  Verdict Compare(const lake::SnapshotPtr& recomputed) const {
    const schema::Schema& schema = stored_->schema();
    engine::ScanSpec spec = engine::ScanSpec::LayoutOf(*stored_);
    const engine::Relation stored = session_.Scan(engine::ScanSpec::Of(stored_));
    const engine::Relation fresh =
        session_.Scan(recomputed ? engine::ScanSpec::Of(recomputed) : spec);
    schema::Schema columns = schema;
    const schema::Schema& fresh_columns = recomputed ? recomputed->schema() : schema;
    table::AddMissingFields(columns, fresh_columns);
    WidenToShowDifferences(columns, fresh_columns);
    std::erase_if(columns,
                  [&](const schema::Field& c) { return ContainsIgnoreCase(left_out_, c.name); });
    const std::string plus =
        engine::Enclose(table::RowsByName(session_, columns, fresh_columns, "FROM " + fresh.sql()));
    const std::string minus =
        engine::Enclose(table::RowsByName(session_, columns, schema, "FROM " + stored.sql()));
    const std::vector<std::string> names = schema::FieldNames(columns);
    int64_t count = 0;
    engine::Relation differences =
        session_.Materialize(table::SumWeights(names, table::Weighted(names, plus, minus)), &count);
    if (count > 0 && Aggregates(step_) &&
        std::ranges::any_of(columns, [](const auto& c) { return c.type.IsFloating(); })) {
      differences = session_.Materialize(WithoutNoise(columns, differences.sql()), &count);
    }
    Verdict verdict{.outcome = count > 0 ? Outcome::kDiffers : Outcome::kEqual,
                    .rows = table::CountLiveRows(session_, engine::ScanSpec::Of(stored_))};
    const auto collect = [&](char sign, int64_t& total, std::vector<std::string>& examples) {
      constexpr int kMostShown = 10;
      const std::string rows =
          fmt::format("FROM {} WHERE {} {} 0", differences.sql(), table::kWeightColumn, sign);
      total =
          session_.QueryInteger(fmt::format("SELECT sum(abs({})) {}", table::kWeightColumn, rows));
      examples = session_.ShowRows(
          fmt::format("SELECT {} {} ORDER BY ALL", engine::QuoteNames(names), rows), kMostShown);
    };
    if (const auto changes =
            recomputed ? LayoutDifferences(*recomputed) : std::vector<std::string>();
        !changes.empty()) {
      verdict.outcome = Outcome::kDiffers;
      verdict.detail = fmt::format("a rebuild {}; ", Join(changes, " and "));
    }
    collect('>', verdict.missing, verdict.missing_rows);
    collect('<', verdict.extra, verdict.extra_rows);
    return verdict;
  }

  // Why a recomputation need not equal a table that is right.
  std::optional<std::string> Obstacle(const Verdict& verdict) const {
    const project::KindTraits traits = step_.kind->traits();
    const Inputs inputs(workspace_, step_);
    if (const auto cause = traits.mirrors_query() ? inputs.randomness() : inputs.volatile_call();
        cause && left_out_.empty()) {
      return fmt::format("its query uses {}, which gives another value each time", *cause);
    }
    if (verdict.outcome == Outcome::kFailed && lacks_table_) {
      return "an input is gone: " + verdict.detail;
    }
    if (verdict.outcome == Outcome::kFailed && has_tie_ && progress_.batch() > 1) {
      return "a key has several rows, and only the order of the batches told which is newer";
    }
    if (step_.source && !traits.replaces_table()) {
      try {
        const RunOptions options{.unfinished = RunOptions::Unfinished::kIgnore};
        if (auto cause = Agenda(workspace_, step_, options).OpenFeed({})->WhyNotRepeatable()) {
          return cause;
        }
      } catch (const Error& error) {
        return error.what();
      }
    }
    if (traits.batch_dependence != nullptr && progress_.batch() > 1 &&
        (step_.source || traits.keeps_history || !traits.deletes_missing)) {
      return traits.batch_dependence;
    }
    return std::nullopt;
  }

  std::string Hint(const Verdict& verdict) const {
    try {
      const RunOptions options{.unfinished = RunOptions::Unfinished::kIgnore};
      Agenda agenda(workspace_, step_, options);
      if (!agenda.is_idle && !agenda.intervals && agenda.OpenFeed({})->Preview().has_work) {
        return "it has input that it has not taken in yet, so run it first";
      }
      if (agenda.is_idle && !agenda.intervals && step_.model.schedule.cron && !agenda.is_tick_due) {
        return "its inputs may have changed since the last tick of its cron";
      }
      if (!agenda.EditedParts().empty()) {
        return "its definition has changed since it last ran";
      }
    } catch (const Error& error) {
      return error.what();
    }
    const project::KindTraits traits = step_.kind->traits();
    if (traits.is_keyed() && !step_.source && !traits.deletes_missing && verdict.missing == 0 &&
        verdict.extra > 0) {
      return "an upsert keeps the keys that its query no longer gives, unless it has "
             "delete_missing";
    }
    return traits.replaces_intervals() ? "silt backfill or --full-refresh corrects it"
                                       : "--full-refresh corrects it";
  }

  Workspace& workspace_;
  engine::Session& session_;
  const Step& step_;
  lake::TablePtr table_;
  lake::SnapshotPtr stored_;
  table::Progress progress_;
  std::vector<std::string> left_out_;
  bool lacks_table_ = false;
  bool has_tie_ = false;
};

}  // namespace

const char* Verdict::outcome_name() const {
  constexpr std::array kNames = {"equal", "differs", "unverifiable", "failed"};
  return kNames.at(static_cast<size_t>(outcome));
}

Json Verdict::ToJson() const {
  return {{"model", model}, {"result", outcome_name()}, {"detail", detail},
          {"rows", rows},   {"missing", missing},       {"missing_rows", missing_rows},
          {"extra", extra}, {"extra_rows", extra_rows}};
}

Verdict VerifyModel(Workspace& workspace, const Step& step) {
  Verdict verdict;
  try {
    verdict = Verifier(workspace, step).Run();
  } catch (const Error& error) {
    verdict = {.outcome = Outcome::kFailed, .detail = error.what()};
  }
  verdict.model = step.model.DisplayName();
  return verdict;
}

}  // namespace silt::run
