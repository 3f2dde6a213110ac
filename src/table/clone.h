#pragma once

#include <vector>

#include "table/change.h"

namespace silt::table {

// Gives the change's table the definition and the rows of `source`, with these further properties.
// A shallow clone names the source's files where they lie, and a deep one gets copies. Neither has
// the source's history, or its model's progress. Returns the operation to commit.
lake::Operation Clone(Change& change, const lake::SnapshotPtr& source, bool is_shallow,
                      const lake::Properties& properties);

// The files of this table that the shallow clones made in this warehouse have, which VACUUM must
// keep.
std::vector<schema::DataFile> FilesOfShallowClones(const engine::Warehouse& warehouse,
                                                   const lake::Snapshot& source);

}  // namespace silt::table
