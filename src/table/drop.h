#pragma once

#include "engine/engine.h"

namespace silt::table {

// Deletes the table's folder. The log is not read, so a damaged table can be dropped too. Throws if
// it lies outside the warehouse.
void DropTable(engine::Engine& engine, const engine::TableName& name);

}  // namespace silt::table
