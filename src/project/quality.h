#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "project/library.h"

// What a model's header demands of its rows.
namespace silt::project {

// An entry of `constraints`.
struct RowRule {
  enum class Action : uint8_t { kCount, kDrop, kQuarantine, kFail };

  std::string name;
  std::string condition;
  Action action = Action::kCount;
  Place place;
};

std::vector<RowRule> ReadRowRules(const Option& option);

// An entry of `audits`, or the grain.
struct Audit {
  std::string name;
  Place place;
  bool is_blocking = true;
  // Gives the rows that are wrong, from @this_model.
  std::string query;
  // Whether it judges each row by itself, so that only new rows need be looked at.
  bool is_by_row = false;
  // If it judges each group of rows that are equal in these columns by itself.
  std::vector<std::string> group_columns;
};

// `own` are the audits defined in the model's file. Adds the batch macros that they use.
std::vector<Audit> ReadAudits(const Option& option, const Library& library,
                              const AuditDefinitions& own, std::set<std::string>& batch_macros);
Audit GrainAudit(const Option& option);

}  // namespace silt::project
