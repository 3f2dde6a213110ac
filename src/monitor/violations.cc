#include "monitor/violations.h"

#include <algorithm>

namespace silt::monitor {
namespace {

// Whether the rule is an audit that each run holds all of the table's rows against.
bool AuditsWholeTable(const run::Step& step, const std::string& rule) {
  return std::ranges::any_of(step.model.audits, [&](const project::Audit& audit) {
    return audit.name == rule &&
           (step.is_view() || (!audit.is_by_row && audit.group_columns.empty() &&
                               !step.kind->traits().replaces_intervals()));
  });
}

int64_t CountRule(const std::string& rule, bool audits_whole_table,
                  const std::vector<const run::ModelResult*>& runs) {
  int64_t total = 0;
  int64_t committed = 0;    // What a check of all the model's input would find again.
  int64_t uncommitted = 0;  // What a retry of the failed batch would find again.
  for (const run::ModelResult* run : runs) {
    if (run->status == run::Status::kSkipped) {
      continue;
    }
    const bool has_failed = run->status == run::Status::kFailed;
    const bool checks_all = audits_whole_table || run->is_full;
    const auto logged = run->violations.find(rule);
    int64_t found = logged == run->violations.end() ? 0 : logged->second;
    // Of a day that the log has summed up, only the average is known.
    if ((has_failed || checks_all) && run->runs > 1) {
      found = (found + run->runs - 1) / run->runs;
    }
    total += std::max<int64_t>(found - std::max(uncommitted, checks_all ? committed : 0), 0);
    if (has_failed) {
      // A run may fail before it has checked anything.
      uncommitted = run->violations.empty() ? uncommitted : found;
      continue;
    }
    uncommitted = 0;
    if (run->status == run::Status::kChanged || found > 0) {
      committed = checks_all ? found : committed + found;
    }
  }
  return total;
}

}  // namespace

std::map<std::string, int64_t> CountViolations(const run::Step& step,
                                               const std::vector<const run::ModelResult*>& runs) {
  std::map<std::string, int64_t> counts;
  for (const run::ModelResult* run : runs) {
    counts.insert(run->violations.begin(), run->violations.end());
  }
  for (auto& [rule, count] : counts) {
    count = CountRule(rule, AuditsWholeTable(step, rule), runs);
  }
  return counts;
}

}  // namespace silt::monitor
