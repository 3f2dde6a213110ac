#include "monitor/backlog_prober.h"

#include <algorithm>
#include <deque>
#include <ranges>

namespace silt::monitor {

// A model has at most one probe, so their number needs no limit of its own.
BacklogProber::BacklogProber() : workers_({.busy = 4, .total = SIZE_MAX}) {}

void BacklogProber::Collect(bool waits, std::map<std::string, Backlog>& backlogs) {
  for (const size_t id : workers_.Collect(waits)) {
    const Probe probe = std::move(probes_.extract(id).mapped());
    backlogs[probe.model] = *probe.answer;
  }
}

std::map<std::string, Backlog> BacklogProber::Ask(run::Workspace& workspace,
                                                  const std::vector<const run::Step*>& steps,
                                                  Workers::Clock::duration patience) {
  std::deque<const run::Step*> unasked;
  std::ranges::copy_if(steps, std::back_inserter(unasked), [&](const run::Step* step) {
    return std::ranges::count(std::views::values(probes_), step->model.DisplayName(),
                              &Probe::model) == 0;
  });
  const auto is_overdue = [&](size_t id) { return workers_.IdleTime(id) >= patience; };
  std::map<std::string, Backlog> backlogs;
  Collect(false, backlogs);
  while (!unasked.empty() || !std::ranges::all_of(std::views::keys(probes_), is_overdue)) {
    for (; !unasked.empty() && workers_.HasRoom(); unasked.pop_front()) {
      const run::Step* step = unasked.front();
      const auto answer = std::make_shared<Backlog>();
      // The fork keeps the project, and so the step, alive.
      workers_.Start(++last_id_, [fork = std::shared_ptr(workspace.Fork()), step, answer] {
        *answer = BacklogOf(*fork, *step);
      });
      probes_[last_id_] = {step->model.DisplayName(), answer};
    }
    Collect(true, backlogs);
  }
  for (const Probe& probe : std::views::values(probes_)) {
    backlogs[probe.model].fault =
        "its source does not answer. Check that the server is up, and that it can be reached.";
  }
  return backlogs;
}

void BacklogProber::AddTo(run::Workspace& workspace, std::vector<ModelStatus>& models,
                          Workers::Clock::duration patience) {
  std::vector<const run::Step*> steps;
  std::ranges::transform(models, std::back_inserter(steps), &ModelStatus::step);
  const std::map<std::string, Backlog> backlogs = Ask(workspace, steps, patience);
  for (ModelStatus& status : models) {
    status.backlog = backlogs.at(status.model);
  }
}

}  // namespace silt::monitor
