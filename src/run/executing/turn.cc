#include "run/executing/turn.h"

#include "base/log.h"
#include "engine/sql/tokens.h"
#include "run/branches/branch_run.h"
#include "run/executing/model_run.h"
#include "run/executing/undo.h"
#include "run/executing/view_run.h"
#include "run/notes.h"
#include "sources/databases/abandoned_holds.h"
#include "sources/databases/shared_log.h"

namespace silt::run {
namespace {

// The cause of a failure, after the place in the model's file.
std::string Explain(const Step& step, const std::exception& error) {
  const project::Model& model = step.model;
  if (dynamic_cast<const UsageError*>(&error) != nullptr ||
      dynamic_cast<const PlacedError*>(&error) != nullptr ||
      dynamic_cast<const python::FunctionError*>(&error) != nullptr) {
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

}  // namespace

Turn::Turn(const Workspace& workspace, const Step& step, RunOptions options, bool has_changed_input,
           QuietMarks& marks, Journal& journal)
    : workspace_(workspace.Fork()),
      step_(step),
      options_(std::move(options)),
      has_changed_input_(has_changed_input),
      marks_(marks),
      journal_(journal),
      result_{journal.run_id(), step.model.DisplayName(), workspace.NowMicros()} {}

void Turn::Take() noexcept {
  const auto start = std::chrono::steady_clock::now();
  try {
    const auto views = workspace_->PinOutsideViews();
    QuietMarks::Sighting sighting = marks_.Look(*workspace_, step_, options_, result_);
    if (!sighting.is_quiet) {
      Work();
      marks_.Record(*workspace_, step_, std::move(sighting), result_);
    }
  } catch (const BusyError& error) {
    result_.status = Status::kSkipped;
    result_.reason = error.what();
    result_.exit_code = error.exit_code();
  } catch (const std::exception& error) {
    const auto* known = dynamic_cast<const Error*>(&error);
    result_.error = Explain(step_, error);
    if (result_.is_staged && !result_.version) {
      result_.error += "\nThe next run goes on from the part that has been loaded.";
    } else if (result_.is_staged) {
      result_.error +=
          "\nThe table keeps its old rows. The next run takes the rebuild up again, unless silt "
          "rewind gives it up.";
    }
    result_.status = Status::kFailed;
    result_.exit_code = known != nullptr ? known->exit_code() : ExitCode::kFailed;
  }
  result_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Turn::Work() {
  // A server, or a function, may take long even when it has nothing new.
  const bool may_hang =
      step_.model.function || (step_.source && step_.model.source->Find("connection") != nullptr);
  // The models of a log hang together, so the first one's mark tells of all.
  const bool is_first_of_log = !options_.shared_log || !options_.shared_log->Has(result_.model) ||
                               options_.shared_log->members()[0].model == result_.model;
  if (journal_.is_behind() ||
      (!options_.should_yield && ((may_hang && is_first_of_log) || !journal_.is_begun()))) {
    journal_.Mark(result_);
  }
  options_.before_batch = [this] { journal_.Mark(result_); };
  if (step_.is_view()) {
    RunView(*workspace_, step_, has_changed_input_, result_);
    return;
  }
  const auto lock = LockModel(*workspace_, step_.model.name);
  if (workspace_->branch() != nullptr) {
    RunMember(*workspace_, step_, options_, result_);
    return;
  }
  if (const auto loss =
          options_.rebuild_reason ? WhatRebuildLoses(*workspace_, step_) : std::nullopt) {
    Warn(fmt::format("{}: {}. silt rewind undoes the refresh.", result_.model, *loss));
  }
  RunStoredModel(*workspace_, step_, options_, result_);
  if (step_.source_traits().holds_database_log && result_.is_full) {
    sources::databases::ClaimHolds(workspace_->session(), workspace_->config(), result_.model);
  }
}

}  // namespace silt::run
