#pragma once

#include "catalogs/remote.h"
#include "lake/catalog.h"

namespace silt::catalogs {

// The warehouse's catalog, in which iceberg.`path` and catalog.schema.table name tables too. The
// other two must outlive it.
std::unique_ptr<lake::Catalog> Federate(std::unique_ptr<lake::Catalog> own, const Remotes& remotes,
                                        engine::Database& database);

}  // namespace silt::catalogs
