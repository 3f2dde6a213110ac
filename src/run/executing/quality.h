#pragma once

#include <map>
#include <optional>
#include <string>

#include "run/workspace.h"

// Holds a batch against the model's constraints, grain and audits before it is committed.
namespace silt::run {

// How many rows broke each rule or audit, by its name.
using Violations = std::map<std::string, int64_t>;

// The rows of a batch that its constraints let through.
struct Screened {
  kinds::Rows rows;
  int64_t rejected = 0;
  // A query for table::Rejections.
  std::optional<std::string> quarantined;
  engine::Relation holder;
};

// Throws if a row breaks a rule that fails the update.
Screened ApplyRowRules(engine::Session& session, const project::Model& model, kinds::Rows rows,
                       Violations& violations);

// SQL for whether a row is neither dropped nor quarantined.
std::string PassesRowRules(engine::Session& session, const project::Model& model,
                           const kinds::Rows& rows);

// Looks at the table as `change` would leave it or, if that is null, at the model's view. Throws if
// a blocking audit finds rows.
void RunAudits(engine::Session& session, const Step& step, const table::Change* change,
               const project::Bindings& bindings, Violations& violations);

}  // namespace silt::run
