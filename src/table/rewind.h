#pragma once

#include <cstdint>

#include "engine/session.h"

namespace silt::table {

// Gives a model's table the rows and the progress that it had at `version`, in one new commit,
// whose version is returned. Its dependants take it for rebuilt. Throws, having changed nothing, if
// a file or the state of that version is gone.
int64_t Rewind(engine::Session& session, const lake::TablePtr& table, int64_t version);
// The version that this commit went back to, if Rewind made it.
std::optional<int64_t> RewoundTo(const lake::Commit& commit);

}  // namespace silt::table
