#pragma once

#include <string>
#include <vector>

#include "importers/conversion.h"

// Turns the SQL projects of other tools into silt projects.
namespace silt::importers {

// These write nothing, and throw a UsageError if the folder holds no such project. `destination` is
// the folder of the silt project to be.
Conversion ConvertDbt(const ProjectFolder& original, const std::string& destination);
Conversion ConvertSqlmesh(const ProjectFolder& original);

// Moves the models that silt would refuse to those that are lost, copies the lost ones' files,
// and completes and sorts the notes.
void Review(const ProjectFolder& original, const ProjectFolder& destination,
            Conversion& conversion);

// Gives the files written. Throws a UsageError, having written nothing, if one is in the way.
std::vector<std::string> WriteProject(storage::Storage& storage, const std::string& destination,
                                      const Conversion& conversion);

}  // namespace silt::importers
