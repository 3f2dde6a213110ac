#pragma once

#include <chrono>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "monitor/status.h"

namespace silt::monitor {

// Measures the models' tables. The total takes a listing of the table's whole folder, so a meter
// remembers it, and lists again only now and then. One thread at a time may call it.
class SizeMeter {
 public:
  // Gives the sizes by the models' names. It leaves out views, tables that do not exist or cannot
  // be read, and those that it has not come to when it is asked to stop.
  std::map<std::string, TableSize> Measure(const run::Workspace& workspace,
                                           const std::vector<const run::Step*>& steps,
                                           const std::stop_token& stop = {});
  void AddTo(const run::Workspace& workspace, std::vector<ModelStatus>& models);

 private:
  using Clock = std::chrono::steady_clock;

  struct Reading {
    std::optional<TableSize> size;
    // The digests of the commits at which the rows were counted, and the folder was listed.
    std::string counted_commit;
    std::string listed_commit;
    Clock::time_point listed_at;
    Clock::duration listing_took{};
  };

  static void Update(engine::Session& session, const run::Step& step, Reading& reading);

  std::map<std::string, Reading> readings_;  // By model.
};

}  // namespace silt::monitor
