#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "delta/actions.h"

// How the columns of a table are found in its data files.
namespace silt::delta {

enum class ColumnMapping : uint8_t { kNone, kName, kId };

ColumnMapping ColumnMappingOf(const Protocol& protocol, const Metadata& metadata);

// The field's name in data files, statistics and partition values.
std::string PhysicalName(const Field& field, ColumnMapping mapping);
std::optional<int64_t> ColumnId(const Field& field);

// Switches column mapping on if a name needs it, and gives new fields an id and a physical name.
// `previous` is the metadata that `metadata` replaces, if the files written under it are kept.
void AssignColumnMapping(Metadata& metadata, const Metadata* previous);

}  // namespace silt::delta
