#pragma once

#include <string>

#include "engine/session.h"

// Queries with the columns that Spark gives for the statements of these names.
namespace silt::table {

// Newest first.
std::string DescribeHistory(const lake::Snapshot& latest);
std::string DescribeDetail(const lake::Snapshot& latest, const std::string& name);

}  // namespace silt::table
