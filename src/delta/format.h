#pragma once

#include <memory>

#include "engine/database.h"
#include "lake/arbiter.h"
#include "lake/catalog.h"

// This is the only header of the Delta format that other layers may include.
namespace silt::lake {

// `database` reads and writes the checkpoints, and must outlive the result.
std::unique_ptr<Format> MakeDeltaFormat(engine::Database& database);

// The table at `root` whose commits this catalog decides on. `format` is a result of the above.
TablePtr OpenManagedDeltaTable(Format& format, const std::string& root,
                               std::shared_ptr<Arbiter> catalog);

}  // namespace silt::lake
