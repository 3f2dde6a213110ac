#include "run/runner.h"

#include <chrono>

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"
#include "run/check.h"
#include "run/model_run.h"
#include "run/notes.h"
#include "run/undo.h"
#include "run/view_run.h"

namespace silt::run {
namespace {

// The cause of a failure, after the place in the model's file.
std::string Explain(const Step& step, const std::exception& error) {
  const project::Model& model = step.model;
  if (dynamic_cast<const UsageError*>(&error) != nullptr ||
      dynamic_cast<const PlacedError*>(&error) != nullptr) {
    return error.what();
  }
  project::Place place = model.place;
  if (const auto* sql = dynamic_cast<const engine::SqlError*>(&error)) {
    place.line = model.query_line + sql->LineIn(model.query, "@").value_or(1) - 1;
  }
  if (const auto* missing = dynamic_cast<const engine::MissingTableError*>(&error)) {
    for (const engine::TableUse& input : step.Inputs()) {
      place.line = input.name == missing->name ? input.line : place.line;
    }
  }
  return fmt::format("{}: {}", place.ToString(), error.what());
}

class Runner {
 public:
  Runner(Workspace& workspace, const RunRequest& request)
      : workspace_(workspace),
        request_(request),
        graph_(workspace.pipeline().Check(workspace.engine().warehouse())),
        states_(workspace.pipeline().steps().size()) {}

  std::vector<ModelResult> Run(RunObserver& observer) {
    const std::vector<Selected> order = Select(workspace_.pipeline(), graph_, request_);
    std::vector<std::string> names;
    names.reserve(order.size());
    for (const Selected& selected : order) {
      names.push_back(StepAt(selected.index).model.DisplayName());
      for (const Finding& finding : CheckText(StepAt(selected.index))) {
        if (finding.is_error) {
          Warn(fmt::format("{}: {}", finding.model, finding.message));
        }
      }
    }
    observer.Planned(names);
    workspace_.run_pins.clear();
    const std::string run_id = RunLog::NewRunId();
    for (size_t i = 0; i < order.size(); ++i) {
      observer.Started(names[i]);
      const auto start = std::chrono::steady_clock::now();
      ModelResult& result = results_.emplace_back(run_id, names[i], workspace_.NowMicros());
      RunOne(order[i].index, order[i].orders, result);
      result.seconds =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      if (result.status != Status::kUnchanged || i + 1 == order.size()) {
        SaveLog(i + 1 == order.size());
      }
      observer.Finished(result);
    }
    return std::move(results_);
  }

 private:
  struct State {
    bool changed = false;
    std::optional<std::string> obstacle;  // Why its dependants cannot run.
  };

  const Step& StepAt(size_t index) const { return workspace_.pipeline().steps()[index]; }

  // Looks through models that were not selected, too.
  State StateOfInputs(size_t index, std::set<size_t>& seen) const {
    State state;
    for (const size_t parent : graph_.ParentsOf(index)) {
      if (seen.insert(parent).second) {
        const State above = states_[parent] ? *states_[parent] : StateOfInputs(parent, seen);
        state.changed = state.changed || above.changed;
        state.obstacle = state.obstacle ? state.obstacle : above.obstacle;
      }
    }
    return state;
  }

  void RunOne(size_t index, const Orders& orders, ModelResult& result) {
    const Step& step = StepAt(index);
    std::set<size_t> seen;
    State& state = states_[index].emplace(StateOfInputs(index, seen));
    if (state.obstacle) {
      result.status = Status::kSkipped;
      result.reason = *state.obstacle;
      return;
    }
    try {
      if (step.is_view()) {
        RunView(workspace_, step, state.changed, result);
      } else {
        const auto lock = LockModel(workspace_, step);
        if (const auto loss =
                orders.rebuild_reason ? WhatRebuildLoses(workspace_, step) : std::nullopt) {
          Warn(fmt::format("{}: {}. silt rewind undoes the refresh.", result.model, *loss));
        }
        RunStoredModel(workspace_, step, orders, result);
        if (!result.version) {
          state.obstacle = result.model + " has no table yet";
        }
      }
      state.changed = state.changed || result.status == Status::kChanged;
    } catch (const BusyError& error) {
      result.status = Status::kSkipped;
      result.reason = error.what();
      result.exit_code = error.exit_code();
      state.obstacle = "another run holds " + result.model;
    } catch (const std::exception& error) {
      const auto* known = dynamic_cast<const Error*>(&error);
      result.error = Explain(step, error);
      if (result.status == Status::kChanged && result.is_full && result.rows.deleted > 0 &&
          !step.kind->traits().replaces_table) {
        result.error +=
            "\nThe table holds the first batches of its rebuild. The next run goes on from there, "
            "and silt rewind goes back.";
      }
      result.status = Status::kFailed;
      result.exit_code = known != nullptr ? known->exit_code() : ExitCode::kFailed;
      state.obstacle = result.model + " failed";
    }
  }

  void SaveLog(bool is_last) const {
    try {
      workspace_.run_log().Save(results_);
      if (is_last) {
        workspace_.run_log().Tidy();
      }
    } catch (const storage::StorageError& error) {
      Warn(fmt::format("silt.runs will lack this run: {}", error.what()));
    }
  }

  Workspace& workspace_;
  const RunRequest& request_;
  project::Graph graph_;
  std::vector<std::optional<State>> states_;
  std::vector<ModelResult> results_;
};

}  // namespace

std::vector<ModelResult> RunModels(Workspace& workspace, const RunRequest& request,
                                   RunObserver& observer) {
  workspace.config();
  return Runner(workspace, request).Run(observer);
}

ExitCode ExitCodeOf(const std::vector<ModelResult>& results) {
  for (const ExitCode code : {ExitCode::kUsage, ExitCode::kFailed, ExitCode::kBusy}) {
    if (std::ranges::count(results, code, &ModelResult::exit_code) > 0) {
      return code;
    }
  }
  return ExitCode::kDone;
}

}  // namespace silt::run
