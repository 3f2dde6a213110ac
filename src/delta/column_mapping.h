#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "delta/actions.h"
#include "schema/column_mapping.h"

// How the columns of a table are found in its data files.
namespace silt::delta {

schema::ColumnMapping ColumnMappingOf(const Protocol& protocol, const lake::Metadata& metadata);

// Under column mapping, gives new fields an id and a physical name.
// `previous` is the metadata that `metadata` replaces, if the files written under it are kept.
void AssignColumnMapping(lake::Metadata& metadata, const lake::Metadata* previous);

}  // namespace silt::delta
