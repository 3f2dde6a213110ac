#include "views/refresh.h"

#include <chrono>

#include "base/hash.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "table/constraints.h"
#include "table/difference.h"
#include "views/cost.h"
#include "views/estimates.h"
#include "views/evaluator.h"
#include "views/node_state.h"
#include "views/translate.h"

namespace silt::views {
namespace {

using Way = Timings::Way;

// Which way one refresh goes, and why.
class Decision {
 public:
  Decision(engine::Session& session, const lake::TablePtr& table, const Request& request,
           const table::KindState& state)
      : request_(request), marks_(state.marks.is_object() ? state.marks : Json::object()) {
    if (request.mode == Mode::kFull) {
      reason = "refresh is full";
    } else if (Derive(session)) {
      const lake::SnapshotPtr view = session.warehouse().Pinned(table);
      const auto obstacle = Follow(table, state);
      work =
          EstimateWork(session, *plan, *inputs, view ? CountRows(engine::ScanSpec::Of(view)) : 0);
      obstacle ? StartOver(*obstacle) : Weigh();
    }
  }

  // For what only shows on the way.
  void Abandon(const std::string& cause) {
    if (request_.mode == Mode::kIncremental) {
      throw Error(
          "refresh is incremental, but {}. Rebuild the view with --full-refresh, or set refresh "
          "auto.",
          cause);
    }
    StartOver(cause);
  }

  void StartOver(const std::string& cause) {
    way = plan->NeedsOwnBuild() ? Way::kBuild : Way::kFull;
    reason = cause;
  }

  std::string Fingerprint() const {
    return HashBytes(plan->Fingerprint() + request_.definition).Hex();
  }

  // The way whose forecast this refresh's time is to correct.
  Way timed_way() const { return stands_for_full_ ? Way::kFull : way; }

  Way way = Way::kFull;
  std::string reason;
  std::optional<Plan> plan;
  std::optional<Inputs> inputs;
  Forecast work;

 private:
  bool Derive(engine::Session& session) {
    try {
      if (request_.obstacle) {
        throw Underivable("{}", *request_.obstacle);
      }
      plan = Translate(session, request_.query);
    } catch (const Underivable& cause) {
      if (request_.mode == Mode::kIncremental) {
        throw Error(
            "refresh is incremental, but no changes can be derived from {}. Rewrite that part, or "
            "set refresh auto, which recomputes the view.",
            cause.what());
      }
      reason = fmt::format("recomputed, because of {}", cause.what());
      return false;
    }
    inputs.emplace(session, *plan);
    return true;
  }

  // Why the view must start over, if it must.
  std::optional<std::string> Follow(const lake::TablePtr& table, const table::KindState& state) {
    if (!marks_.contains("fingerprint")) {
      return marks_.empty() ? "" : "it has no state for an incremental refresh";
    }
    if (marks_["fingerprint"] != Fingerprint()) {
      // A plan is written in DuckDB's words, which may change with its version.
      return marks_.value("engine", "") == engine::Database::Version()
                 ? "recomputed, because its query or the columns that it reads have changed"
                 : "recomputed once, because silt has been upgraded";
    }
    try {
      if (WasEdited(table, state)) {
        throw CannotContinue("another program has written to its table");
      }
      inputs->Follow(marks_["inputs"]);
    } catch (const CannotContinue& cause) {
      Abandon(cause.what());
      return cause.what();
    }
    return std::nullopt;
  }

  void Weigh() {
    const Timings timings(marks_["timings"]);
    const double incremental = timings.Seconds(Way::kIncremental, work);
    const double full = timings.Seconds(Way::kFull, work);
    const std::string changed = Counted(std::llround(work.changed_rows), "changed row");
    // Where both are quick, the time is mostly fixed, and the share decides.
    constexpr double kLeastSeconds = 0.02;
    constexpr double kMostShare = 0.2;
    const bool is_cheaper = std::max(incremental, full) < kLeastSeconds
                                ? work.changed_rows <= kMostShare * work.input_rows
                                : incremental <= full;
    if (request_.mode == Mode::kAuto && !is_cheaper) {
      reason = fmt::format("recomputed, as that is cheaper than following {} among {}", changed,
                           FormatCount(std::llround(work.input_rows)));
      // Without its state, the next small change would cost another recomputation.
      constexpr double kMostCostOfState = 1.2;
      if (plan->NeedsOwnBuild() && work.build.Seconds() <= kMostCostOfState * work.full.Seconds()) {
        way = Way::kBuild;
        stands_for_full_ = true;
      }
    } else if (marks_.value("has_state", false) || !plan->NeedsOwnBuild()) {
      way = Way::kIncremental;
      reason = "from " + changed;
    } else {
      StartOver("recomputed with its state, so that it can follow changes again");
    }
  }

  const Request& request_;
  Json marks_;
  bool stands_for_full_ = false;
};

class Refresher {
 public:
  Refresher(table::Change& change, const Request& request, table::KindState& state)
      : change_(change),
        session_(change.session()),
        request_(request),
        state_(state),
        decision_(session_, change.table(), request, state) {}

  Choice Run(table::RowCounts& counts) {
    const auto start = std::chrono::steady_clock::now();
    if (decision_.way != Way::kIncremental || !TryIncremental(counts)) {
      counts = Recompute();
    }
    Json& marks = state_.marks;
    if (!decision_.plan) {
      marks = {{"has_state", false}};
    } else {
      marks.update({{"fingerprint", decision_.Fingerprint()},
                    {"engine", engine::Database::Version()},
                    {"inputs", decision_.inputs->Marks()},
                    {"now", request_.now_micros},
                    {"has_state", decision_.way != Way::kFull}});
      // A refresh that lacked its indexes says nothing of the next.
      if (!engine::AreIndexesDue(session_)) {
        const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        Timings(marks["timings"]).Add(decision_.timed_way(), decision_.work, taken.count());
      }
    }
    marks["base_version"] = change_.base() ? change_.base()->version() : -1;
    return {decision_.way == Way::kIncremental, decision_.reason};
  }

 private:
  // The plan's root under the table's names and types. `extra` follows the SELECT list.
  std::string AsStored(const std::string& root, const std::string& extra = "") const {
    std::vector<std::string> outputs;
    for (size_t i = 0; i < request_.columns.size(); ++i) {
      const schema::Field& column = *schema::FindField(change_.schema(), request_.columns[i].name);
      std::string value = engine::Cast(NameOf(decision_.plan->outputs[i]), column.type);
      if (column.type.id == schema::TypeId::kString &&
          ContainsIgnoreCase(change_.metadata().partition_columns, column.name)) {
        value = fmt::format("nullif({}, '')", value);
      }
      outputs.push_back(value + " AS " + engine::QuoteName(column.name));
    }
    return fmt::format("SELECT {}{} FROM ({})", Join(outputs, ", "), extra, root);
  }

  table::RowCounts Recompute() {
    state_.segments.clear();
    if (!state_.marks.is_object()) {
      state_.marks = Json::object();
    }
    if (decision_.way == Way::kFull) {
      return table::MakeEqual(change_,
                              table::RowsByName(session_, change_.schema(), request_.columns,
                                                request_.admit(request_.query)));
    }
    Evaluator evaluator(change_, *decision_.plan, *decision_.inputs, state_,
                        {request_.now_micros, request_.now_micros});
    evaluator.BuildState();
    return table::MakeEqual(
        change_, request_.admit(AsStored(evaluator.Rows(*decision_.plan->root, When::kNew))));
  }

  // The stored rows of the changed partitions are what those gave before.
  std::optional<table::Difference> ByPartition(Evaluator& evaluator) {
    const Plan& plan = *decision_.plan;
    const std::optional<Held>& changes = evaluator.Settled(*plan.keyed_window->inputs[0]);
    if (!changes) {
      return std::nullopt;
    }
    const Keys keys = KeysOfGroups(*plan.keyed_window, *changes);
    const Held fresh =
        evaluator.scratch().Hold(AsStored(evaluator.Rows(*plan.root, When::kNew, keys)));
    std::string aliases;
    for (const Keys::Part& key : keys.parts) {
      const ptrdiff_t position = std::ranges::find(plan.outputs, key.column) - plan.outputs.begin();
      aliases += fmt::format(", {} AS {}", engine::QuoteName(request_.columns[position].name),
                             NameOf(key.column));
    }
    const engine::Relation stored = change_.Rows();
    const std::string old_rows = evaluator.scratch().Matching(
        fmt::format("SELECT *{} FROM {}", aliases, stored.sql()), keys);
    return table::Difference::Between(change_, request_.admit("FROM " + fresh.sql), old_rows);
  }

  std::optional<table::Difference> Follow(table::KindState& state, bool is_careful) {
    const Plan& plan = *decision_.plan;
    Evaluator evaluator(change_, plan, *decision_.inputs, state,
                        {state.marks.at("now"), request_.now_micros, is_careful});
    evaluator.AdvanceState();
    if (plan.keyed_window != nullptr) {
      return ByPartition(evaluator);
    }
    const std::optional<Changes>& changes = evaluator.ChangesOf(*plan.root);
    if (!changes) {
      return std::nullopt;
    }
    table::Difference difference(change_, AsStored(changes->sql, fmt::format(", {}", kWeight)),
                                 changes->has_removals);
    difference.Screen(request_.admit, request_.is_admitted);
    return difference;
  }

  bool TryIncremental(table::RowCounts& counts) {
    for (const bool is_careful : {false, true}) {
      table::KindState state = state_;
      try {
        if (std::optional<table::Difference> difference = Follow(state, is_careful)) {
          counts = difference->Apply();
        }
        state_ = std::move(state);
        return true;
      } catch (const CannotContinue& cause) {
        decision_.Abandon(cause.what());
        return false;
      } catch (const storage::NotFoundError& cause) {
        decision_.Abandon(fmt::format("the history of an input is gone: {}", cause.what()));
        return false;
      } catch (const table::RowsNotThere& cause) {
        decision_.Abandon(cause.what());
        return false;
      } catch (const engine::SqlError& error) {
        // It may have come from a row that is in no version of the view. If not, it comes again.
        if (is_careful && request_.mode == Mode::kIncremental) {
          throw;
        }
        if (is_careful) {
          decision_.StartOver("recomputed, because following its changes failed: " +
                              Excerpt(error.what()));
        }
      }
    }
    return false;
  }

  table::Change& change_;
  engine::Session& session_;
  const Request& request_;
  table::KindState& state_;
  Decision decision_;
};

}  // namespace

Choice Preview(engine::Session& session, const lake::TablePtr& table, const Request& request,
               const table::KindState& state) {
  constexpr double kBytesPerValue = 3;
  const Decision decision(session, table, request, state);
  const bool is_incremental = decision.way == Way::kIncremental;
  return {is_incremental, decision.reason,
          is_incremental ? std::optional<int64_t>(
                               std::llround(kBytesPerValue * decision.work.incremental.read))
                         : std::nullopt};
}

Choice Refresh(table::Change& change, const Request& request, table::KindState& state,
               table::RowCounts& counts) {
  return Refresher(change, request, state).Run(counts);
}

bool WasEdited(const lake::TablePtr& table, const table::KindState& state) {
  const auto base =
      state.marks.is_object() ? Member<int64_t>(state.marks, "base_version") : std::nullopt;
  // The version after that is the refresh itself, or came before it.
  return base && table::WasChangedByOthers(table, *base + 1);
}

void CompactState(table::Change& change, table::KindState& state) {
  NodeStates::Compact(change, state);
}

}  // namespace silt::views
