#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "run/workspace.h"

namespace silt::web {

// What the page shows of a model's tables. An answer is kept for as long as its table stays at that
// version, so a page that is left open reads no rows and no old commits again. Any thread may call
// it. Each call gives an object with the parts that it has, which is empty if there is no table.
//
// A long value comes cut, with its length and an id. It comes whole if that id is `whole_value`.
class TableViews {
 public:
  Json Sample(engine::Session& session, const run::Step& step, const std::string& whole_value);
  Json Versions(engine::Session& session, const run::Step& step, int64_t page_number);
  Json Quarantine(engine::Session& session, const run::Step& step, int64_t page_number,
                  const std::string& whole_value);

 private:
  using Maker = std::function<Json(const lake::SnapshotPtr&)>;

  Json Cached(engine::Session& session, const engine::TableName& table, const std::string& question,
              const Maker& make);

  std::mutex mutex_;
  std::map<std::string, Json> answers_;  // By table, commit and question.
};

}  // namespace silt::web
