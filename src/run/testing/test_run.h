#pragma once

#include <memory>
#include <string>
#include <vector>

#include "run/checking/lineage.h"
#include "run/testing/test_rows.h"

namespace silt::run {

// A project opened for unit tests. Its warehouse is an empty scratch folder, and no source is
// asked.
class TestBench {
 public:
  // Throws UsageError if there is no project, or if a model's file has a mistake.
  TestBench(std::shared_ptr<storage::Storage> storage, WorkspaceOptions options);

  // Those of the project's tests that these names select, or all if there are none. A name is that
  // of a test or a model, with * for any part, or a file's path with an optional ::test.
  std::vector<project::UnitTest> Select(const std::vector<std::string>& names);

  // A line for each way in which the test fails, and so none if it passes.
  std::vector<std::string> Run(const project::UnitTest& test);
  // What the test's model gives: its table if the test expects that, and else its query's rows.
  TextRows Evaluate(const project::UnitTest& test);

 private:
  class Execution;

  std::shared_ptr<storage::Storage> storage_;
  WorkspaceOptions options_;
  std::unique_ptr<Workspace> project_;
  Lineage lineage_;
};

}  // namespace silt::run
