#pragma once

#include <map>
#include <memory>
#include <string>

#include "run/workspace.h"

namespace silt::run {

struct TestRequest {
  std::string model;
  int64_t row_count = 10;  // The most that it takes of each input.
  // By an input's name, a query that chooses its rows.
  std::map<std::string, std::string> queries;
};

// Writes a new file in tests/, with rows of the model's live inputs and what it makes of them now.
// Its source is left as it is. Returns the file's path from the project's folder.
std::string WriteUnitTest(const std::shared_ptr<storage::Storage>& storage, Workspace& workspace,
                          const TestRequest& request);

}  // namespace silt::run
