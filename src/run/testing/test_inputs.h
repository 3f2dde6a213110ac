#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "run/checking/lineage.h"
#include "run/testing/test_rows.h"

namespace silt::run {

// What a unit test has given its model so far, as queries that any session can run.
class TestInputs {
 public:
  // `project` has all of the models, and must outlive it.
  TestInputs(Workspace& project, Lineage& lineage, const Step& step)
      : project_(project), lineage_(lineage), step_(step) {}

  // The tables that the test gives, in any batch. Throws for one that the model does not read.
  std::vector<engine::TableName> TablesOf(const project::UnitTest& test) const;
  // Takes in a batch. Rows arrive in a table as its own model would write them.
  void Add(const project::TestBatch& batch);
  // Has the session's names stand for the tables' rows, for as long as the result lives. Columns
  // that `query` needs and that are not given become NULL. It is handed the rows of @source, if
  // there are any.
  using QueryMaker = std::function<std::string(const std::string& source)>;
  [[nodiscard]] std::shared_ptr<void> Install(engine::Session& session,
                                              const std::vector<engine::TableName>& tables,
                                              const QueryMaker& query);

  // The rows of @source in the last batch.
  const std::optional<std::string>& source() const { return source_; }

 private:
  // Nothing for @source.
  std::optional<engine::TableName> TableNamed(const std::string& name,
                                              const project::Place& place) const;
  std::string QueryOf(const std::optional<engine::TableName>& table, const project::TestRows& rows);
  std::string AsChangeRows(const std::string& query);
  std::string Merged(const engine::TableName& table, const project::TestRows& rows,
                     const std::string& query) const;

  Workspace& project_;
  Lineage& lineage_;
  const Step& step_;
  std::map<engine::TableName, std::string> tables_;
  std::optional<std::string> source_;
  int64_t sequence_ = 0;
};

}  // namespace silt::run
