#pragma once

#include <memory>

#include "run/branches/branch.h"

// Lays a branch over the warehouse, so that the rest of silt need not know of it. The branch must
// outlive what these give.
namespace silt::run {

// A file that a table of the branch lacks is read from the same place in the warehouse, which is
// how a clone has the files and the state of its original. Writing to the warehouse is refused.
std::shared_ptr<storage::Storage> MakeBranchStorage(std::shared_ptr<storage::Storage> storage,
                                                    const Branch& branch);

// The names of the branch's members stand for its tables, and all others for the warehouse's.
std::unique_ptr<lake::Catalog> MakeBranchCatalog(std::unique_ptr<lake::Catalog> catalog,
                                                 const Branch& branch);

}  // namespace silt::run
