#include "base/strings.h"
#include "run/checking/check.h"
#include "run/checking/source_lookups.h"

namespace silt::run {
namespace {

bool IsMacro(const engine::Operand& operand, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) {
    return operand.column == std::string(project::kMacroPrefix).append(name);
  });
}

bool Reads(const engine::Gathering& gathering, std::string_view table) {
  return std::ranges::any_of(gathering.tables, [&](const engine::TableName& name) {
    return EqualsIgnoreCase(Join(name, "."), table);
  });
}

class TextCheck {
 public:
  explicit TextCheck(const Step& step)
      : step_(step), model_(step.model), traits_(step.kind->traits()) {}

  std::vector<Finding> Run() {
    CheckTimeColumn();
    CheckBounds();
    CheckGrouping();
    CheckGatherings();
    CheckAppend();
    CheckWindows();
    CheckLookups();
    for (const std::string& risk :
         step_.source ? step_.source->Risks() : std::vector<std::string>()) {
      Add(false, model_.source->place().line, risk);
    }
    return std::move(findings_);
  }

 private:
  void Add(bool is_error, int line, std::string_view message) {
    findings_.push_back({is_error, model_.DisplayName(),
                         fmt::format("{}:{}: {}", model_.place.file, line, message)});
  }

  void CheckTimeColumn() {
    const project::Option* option = step_.kind->time_option();
    if (option == nullptr || !traits_.replaces_intervals()) {
      return;
    }
    const std::string column = option->Names()[0];
    std::vector<std::string> names = {column};
    for (const engine::NamedOutput& output : std::views::reverse(model_.facts.outputs)) {
      if (ContainsIgnoreCase(names, output.name)) {
        names.push_back(output.value.column);
      }
    }
    for (const engine::NamedOutput& output : model_.facts.outputs) {
      const bool is_clock = output.value.reads_clock || output.value.column.starts_with(fmt::format(
                                                            "{}execution_", project::kMacroPrefix));
      if (ContainsIgnoreCase(names, output.name) && is_clock) {
        Add(true, output.line,
            fmt::format(
                "the time column {} comes from the clock, so it never falls in a finished "
                "interval, and the table stays empty. Use a time from the data. To load what has "
                "newly arrived, use source FILES with kind APPEND or INCREMENTAL_BY_UNIQUE_KEY.",
                column));
      }
    }
    const std::string query = project::ExpandBatchMacros(model_.query, {.is_incremental = true});
    const bool filters = query != project::ExpandBatchMacros(
                                      model_.query, {.is_incremental = true,
                                                     .interval = TimeRange{0, kMicrosPerDay}});
    if (!filters && !model_.source && !model_.function) {
      Add(false, model_.query_line,
          fmt::format("the query has no interval filter, so each batch may read all of its input. "
                      "Add WHERE {0} >= @interval_start AND {0} < @interval_end to what it reads.",
                      column));
    }
  }

  void CheckBounds() {
    if (!step_.uses_intervals()) {
      return;
    }
    const bool is_closed_above =
        !traits_.replaces_intervals() &&
        std::ranges::any_of(model_.facts.comparisons, [](const engine::Comparison& test) {
          return test.allows_equal && IsMacro(test.right, {"interval_end"});
        });
    is_open_below_ = std::ranges::any_of(model_.facts.comparisons, [](const auto& test) {
      return !test.allows_equal && IsMacro(test.left, {"interval_start"});
    });
    for (const engine::Comparison& test : model_.facts.comparisons) {
      if (test.left.column.empty() || test.right.column.empty()) {
        continue;
      }
      CheckRepeats(test);
      if (test.allows_equal || !test.allows_less) {
        continue;
      }
      if (IsMacro(test.right, {"end_ds", "end_date"})) {
        const std::string macro = test.right.column.substr(project::kMacroPrefix.size());
        Add(true, test.line,
            fmt::format("@{0} is the last day of the interval, so < @{0} loses that day. Write <= "
                        "@{0} for a date, or < @interval_end.",
                        macro));
      }
      if (IsMacro(test.left,
                  {"start_ds", "start_date", "start_ts", "start_dt", "interval_start"}) &&
          !is_closed_above) {
        Add(true, test.line,
            fmt::format("> @{} loses the rows at the very start of each interval. Write >=.",
                        test.left.column.substr(project::kMacroPrefix.size())));
      }
    }
  }

  void CheckRepeats(const engine::Comparison& test) {
    const bool is_day = IsMacro(test.right, {"start_ds", "start_date", "end_ds", "end_date"});
    if (is_day && !test.allows_less && traits_.batch_size != 1 && !model_.self_line) {
      Add(true, test.line,
          "a batch may have several intervals, of which = takes only one day. Write BETWEEN "
          "@start_ds AND @end_ds, or set batch_size 1.");
    }
    if (!traits_.only_appends()) {
      return;
    }
    if (test.allows_equal && IsMacro(test.right, {"interval_end"}) && !is_open_below_) {
      Add(false, test.line,
          "@interval_end belongs to the next interval, so APPEND stores duplicates of the rows at "
          "that time. Write < @interval_end.");
    }
    if (is_day && model_.schedule.unit < project::Schedule::Unit::kDay) {
      Add(false, test.line,
          "the intervals are shorter than the day that this takes, so APPEND stores duplicates. "
          "Use @interval_start and @interval_end, or set interval_unit day.");
    }
  }

  // A time column or partition that spans several intervals.
  void CheckGrouping() {
    using Unit = project::Schedule::Unit;
    static const std::map<std::string, Unit> kUnits = {{"day", Unit::kDay},
                                                       {"week", Unit::kMonth},
                                                       {"month", Unit::kMonth},
                                                       {"quarter", Unit::kYear},
                                                       {"year", Unit::kYear}};
    if (!step_.uses_intervals() || !(traits_.replaces_intervals() || traits_.replaces_groups())) {
      return;
    }
    const bool takes_whole_batch =
        std::ranges::any_of(model_.facts.comparisons, [](const auto& test) {
          return test.left.column.starts_with(project::kMacroPrefix) && !test.right.column.empty();
        });
    for (const engine::NamedOutput& output : model_.facts.outputs) {
      const auto unit = kUnits.find(output.value.truncated_to);
      if (unit != kUnits.end() && unit->second > model_.schedule.unit &&
          (takes_whole_batch || traits_.replaces_intervals()) &&
          ContainsIgnoreCase(step_.kind->key_columns(), output.name)) {
        Add(false, output.line,
            fmt::format(
                "{} stands for a whole {}, and a batch sees only some intervals of it, so the "
                "rows of the others are lost. Keep the model by day and sum it up in "
                "another, or raise interval_unit.",
                output.name, unit->first));
      }
    }
  }

  void CheckGatherings() {
    bool has_source_finding = !model_.source || traits_.replaces_table() ||
                              step_.uses_intervals() || traits_.replaces_groups() ||
                              traits_.deletes_missing || traits_.gathers_across_batches() ||
                              model_.kind.Find("when_matched") != nullptr;
    for (const engine::Gathering& gathering : model_.facts.gatherings) {
      if (gathering.what == "max()" &&
          (Reads(gathering, project::kThisPlaceholder) || Reads(gathering, model_.DisplayName()))) {
        Add(false, gathering.line,
            "the query reads its mark from its own table, so it misses rows that arrive late or "
            "tie with the mark, and all deletes. Let silt keep the mark: use source STREAM, "
            "CHANGES or FILES, or kind INCREMENTAL_BY_TIME_RANGE with a lookback.");
      }
      // An upsert settles between batches what these settle within one.
      const bool only_picks = gathering.what == "DISTINCT" || gathering.what == "QUALIFY" ||
                              gathering.what == "row_number() OVER";
      if (!has_source_finding && Reads(gathering, project::kSourcePlaceholder) &&
          !(only_picks && traits_.is_keyed())) {
        has_source_finding = true;
        Add(false, gathering.line,
            only_picks
                ? fmt::format(
                      "{} over @source sees one batch only, so APPEND stores duplicates that "
                      "arrive in different batches. Use kind INCREMENTAL_BY_UNIQUE_KEY.",
                      gathering.what)
                : fmt::format(
                      "the aggregate {} over @source sees one batch only, and not the rows "
                      "of earlier runs. Store the rows in this model, and aggregate them in "
                      "another of kind MATERIALIZED_VIEW or FULL.",
                      gathering.what));
      }
    }
  }

  void CheckAppend() {
    if (traits_.only_appends() && traits_.keeps_history && !model_.source &&
        !step_.uses_intervals() && !model_.self_line && !model_.facts.clock && !model_.function) {
      Add(false, model_.kind.place().line,
          "APPEND without a source adds all rows of its query again whenever an input changes, as "
          "duplicates. Add a source such as STREAM or FILES, or use kind FULL or "
          "INCREMENTAL_BY_UNIQUE_KEY.");
    }
  }

  void CheckWindows() {
    if (traits_.gathers_across_batches() && step_.source->gives_change_rows() &&
        Lower(model_.query).find("_change_type") == std::string::npos) {
      Add(false, model_.source->place().line,
          "a window takes each change row for an event, also those of updates and deletes. Filter "
          "by _change_type, or use kind MATERIALIZED_VIEW.");
    }
  }

  void CheckLookups() {
    if (traits_.replaces_table() || traits_.deletes_missing) {
      return;
    }
    constexpr const char* kRemedy =
        "Store the rows in this model, and join them in another of kind MATERIALIZED_VIEW.";
    const engine::JoinTrace lookups = FindLookups(model_);
    if (lookups.outer_line) {
      Add(false, *lookups.outer_line,
          fmt::format("a LEFT JOIN gives NULLs for a row of @source whose match comes later, and "
                      "they stay. {}",
                      kRemedy));
    }
    if (lookups.inner_line && !step_.waits && model_.lets_rows_wait) {
      Add(false, *lookups.inner_line,
          fmt::format("a row of @source whose match comes later is left out, since this kind "
                      "cannot take it by itself. {}",
                      kRemedy));
    }
  }

  const Step& step_;
  const project::Model& model_;
  project::KindTraits traits_;
  bool is_open_below_ = false;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> CheckText(const Step& step) {
  return TextCheck(step).Run();
}

}  // namespace silt::run
