#pragma once

#include <string>

#include "engine/session.h"

// What rows must keep when they are copied to new files.
namespace silt::table {

// Under row tracking, the columns in which files hold the id and the version of a copied row.
schema::Schema RowTrackingColumns(const lake::Metadata& metadata);
// Adds to the scan what it takes to know those of each row, given engine::kRowColumn too.
void ScanRowTracking(const lake::Metadata& metadata, engine::ScanSpec& spec);
// SQL for their values, over such a scan.
std::vector<std::string> RowTrackingValues(const lake::Metadata& metadata);

// DuckDB reads a variant that is JSON's null as SQL's NULL. Throws if a copy of these rows might
// thus differ from them.
void CheckVariantsCanBeCopied(engine::Session& session, const engine::ScanSpec& rows);

}  // namespace silt::table
