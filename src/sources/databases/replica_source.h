#pragma once

#include "sources/source.h"

namespace silt::sources::databases {

// SNAPSHOT and TABLE for a kind that takes the source's key. A table that has a key and the
// cursor's columns is read from a mark. All rows of any other are given for the kind to compare.
std::unique_ptr<Source> MakeReplicaSource(const project::Clause& clause, const Consumer& consumer);

}  // namespace silt::sources::databases
