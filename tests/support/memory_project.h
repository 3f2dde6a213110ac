#pragma once

#include "run/executing/runner.h"
#include "support/fixtures.h"
#include "support/memory_storage.h"

namespace silt::testing {

// A project whose files, catalog and tables are all in memory. The catalog numbers its tables, so
// nothing that it is used for can take a table's name for its folder.
class MemoryProjectTest : public ::testing::Test {
 protected:
  MemoryProjectTest() { Write("silt.yaml", "name: test\n"); }

  void Write(const std::string& path, std::string_view text);
  // Adds or replaces a model. `options` is its header without the name.
  void Model(const std::string& name, const std::string& options, const std::string& query);
  // The project as its files now define it, at the time `now`.
  std::unique_ptr<run::Workspace> Open();
  // Runs statements, and shows the rows of the last.
  std::string Sql(const std::string& script);
  // Both give the result of the last model. The second fails the test if any model fails.
  run::ModelResult TryRun(const run::RunRequest& request = {});
  run::ModelResult Run(const run::RunRequest& request = {});

  std::string now = "2024-01-10 12:00:00";
  const std::shared_ptr<storage::Storage> storage = MakeMemoryStorage();

 private:
  std::vector<run::ModelResult> RunModels(const run::RunRequest& request);

  // A table's number is its place in here.
  std::vector<lake::TableName> names_;
  std::mutex names_mutex_;
};

}  // namespace silt::testing
