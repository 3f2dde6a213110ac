#include "run/executing/log_groups.h"

#include <algorithm>

namespace silt::run {

LogGroups::LogGroups(const std::vector<const Step*>& steps,
                     const std::vector<Prerequisites>& prerequisites) {
  for (size_t position = 0; position < steps.size(); ++position) {
    if (const std::string name = steps[position]->source_traits().log_name; !name.empty()) {
      const Prerequisites& needs = prerequisites[position];
      groups_[name].members.push_back(
          {position, steps[position], needs.inputs.empty() && needs.predecessors.empty()});
      log_names_[position] = name;
    }
  }
}

bool LogGroups::IsHeldUp(const Group& group, const PhaseOf& phase_of) {
  return group.log && std::ranges::any_of(group.members, [&](const Member& member) {
           return phase_of(member.position) == Phase::kCarried &&
                  group.log->Has(member.step->model.DisplayName()) &&
                  !group.log->IsInFirstLoad(member.step->model.DisplayName());
         });
}

std::vector<size_t> LogGroups::BeginRun(const PhaseOf& phase_of) {
  std::vector<size_t> done;
  for (Group& group : std::views::values(groups_)) {
    group.is_settled = false;
    const bool goes_on = IsHeldUp(group, phase_of);
    if (!goes_on) {
      group.log = std::make_shared<sources::databases::SharedLog>();
      group.catch_ups = 0;
    }
    for (const Member& member : group.members) {
      if (phase_of(member.position) == Phase::kDue) {
        goes_on ? done.push_back(member.position) : member.step->source->Enrol(*group.log);
      }
    }
  }
  return done;
}

// A log may hold a snapshot open.
void LogGroups::EndRun(const PhaseOf& phase_of) {
  for (Group& group : std::views::values(groups_)) {
    group.log = IsHeldUp(group, phase_of) ? group.log : nullptr;
  }
}

LogGroups::Log LogGroups::LogOf(size_t position) const {
  const auto name = log_names_.find(position);
  return name != log_names_.end() ? groups_.at(name->second).log : nullptr;
}

bool LogGroups::IsSettled(size_t position) const {
  const auto name = log_names_.find(position);
  return name == log_names_.end() || groups_.at(name->second).is_settled;
}

bool LogGroups::Settle(const PhaseOf& phase_of, const Handler& catch_up, const Handler& give_up) {
  // Each is caused by a snapshot, and a table that keeps asking for one must not hold up the run.
  constexpr int kMostCatchUps = 5;
  bool has_changed = false;
  for (Group& group : std::views::values(groups_)) {
    const auto is_awaited = [&](const Member& member) {
      return member.is_awaited && phase_of(member.position) == Phase::kDue;
    };
    if (group.is_settled || std::ranges::any_of(group.members, is_awaited)) {
      continue;
    }
    has_changed = group.is_settled = true;
    const bool may_catch_up = group.catch_ups < kMostCatchUps;
    for (const Member& member : group.members) {
      if (member.is_awaited && phase_of(member.position) == Phase::kEnded &&
          group.log->IsBehind(member.step->model.DisplayName())) {
        group.is_settled = !may_catch_up;
        (may_catch_up ? catch_up : give_up)(member.position);
      }
    }
    group.catch_ups += group.is_settled ? 0 : 1;
  }
  return has_changed;
}

}  // namespace silt::run
