#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "run/orders.h"
#include "run/workspace.h"

namespace silt::run {

// In an object store, finding out that a model has nothing to do takes a dozen requests. So one
// note says, for each model, how its inputs and its table looked when it was last done. While they
// look the same, a listing of each tells that it is still done. Losing the note only costs
// requests.
class QuietMarks {
 public:
  explicit QuietMarks(Workspace& workspace);

  // Forgets what it has seen of the tables.
  void BeginRun();
  // Whether the model has nothing to do, which `result` then says.
  bool IsQuiet(const Step& step, const Orders& orders, ModelResult& result);
  // The model that IsQuiet was last asked about has run without failing.
  void Record(const Step& step, const ModelResult& result);
  // Returns whether there has been work, or no such answer for a day.
  bool EndRun();

 private:
  struct Survey;

  bool AddQuery(const Step& step, Survey& survey) const;
  std::optional<std::string> Look(const Step& step);
  // Its newest commit, or null if there is no table.
  const Json& Head(const engine::TableName& table);

  Workspace& workspace_;
  bool is_used_;
  std::string path_;
  Json note_;
  Json stored_;
  bool has_worked_ = false;
  std::map<std::string, Json> heads_;
  // Of the model that is running.
  std::optional<std::string> seen_;
  Json own_head_;
  std::map<std::string, Json> input_heads_;
};

}  // namespace silt::run
