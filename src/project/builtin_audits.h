#pragma once

#include <string>
#include <vector>

#include "project/quality.h"

// The audits that every project has. Their names, arguments and meanings are SQLMesh's.
namespace silt::project {

std::vector<std::string> BuiltInAuditNames();
// None if the call names no built-in audit. Throws UsageError for wrong arguments.
std::vector<Audit> BuiltInAudits(const Clause& call);

// A query for the values of `columns`, a SELECT list, that stand in more than one of the rows.
std::string RepeatedValues(const std::string& columns, const std::string& rows);

}  // namespace silt::project
