#pragma once

#include <string>

#include "sources/databases/postgres.h"

namespace silt::sources::databases {

// Fills in the columns, keys, storage and facts of the table with this oid.
void ReadCatalog(Postgres& server, const std::string& oid, Origin& origin);

}  // namespace silt::sources::databases
