#pragma once

#include <memory>

#include "catalogs/service.h"
#include "lake/arbiter.h"

namespace silt::catalogs {

// Unity Catalog's part in the commits of a managed table. `path` is that of the table in its Delta
// interface, and `label` its name in messages.
std::shared_ptr<lake::Arbiter> MakeUnityArbiter(std::shared_ptr<Service> service, std::string path,
                                                std::string label, std::string table_id);

// The update that gives a table this schema of Delta's.
Json UnityColumnsUpdate(Json schema);
// The request that makes these updates to the table with this id.
Json UnityUpdateRequest(const std::string& table_id, Json updates);

}  // namespace silt::catalogs
