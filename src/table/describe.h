#pragma once

#include <string>

#include "engine/engine.h"

// Queries with the columns that Spark gives for the statements of these names.
namespace silt::table {

// Newest first.
std::string DescribeHistory(const delta::Snapshot& latest);
std::string DescribeDetail(const delta::Snapshot& latest, const std::string& name);

}  // namespace silt::table
