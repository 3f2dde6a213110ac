#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "run/planning/concurrency.h"
#include "sources/databases/shared_log.h"

namespace silt::run {

// The models of a run that follow the same database's log. Their dependants start only when all of
// them have stopped at one commit. Models go by their position in the selection.
class LogGroups {
 public:
  using Log = std::shared_ptr<sources::databases::SharedLog>;

  // How far a model is in the current run.
  enum class Phase : uint8_t {
    kResting,  // It will not start.
    kDue,      // It is running, or yet to start.
    kCarried,  // It is running, and no round waits for it.
    kEnded,
  };
  using PhaseOf = std::function<Phase(size_t position)>;

  LogGroups() = default;
  // The steps must outlive it.
  LogGroups(const std::vector<const Step*>& steps, const std::vector<Prerequisites>& prerequisites);

  // A group goes on with its last log while one of its models is carried, so that the others do not
  // get ahead of that. Returns those others, which have nothing to do.
  std::vector<size_t> BeginRun(const PhaseOf& phase_of);
  void EndRun(const PhaseOf& phase_of);

  // Null for a model that follows no log.
  Log LogOf(size_t position) const;
  // Whether its dependants may start.
  bool IsSettled(size_t position) const;
  // Looks at the groups whose models have all ended. Those that are behind are handed to
  // `catch_up` or, after too many turns, to `give_up`. Returns whether anything has changed.
  using Handler = std::function<void(size_t position)>;
  bool Settle(const PhaseOf& phase_of, const Handler& catch_up, const Handler& give_up);

 private:
  struct Member {
    size_t position = 0;
    const Step* step = nullptr;
    // One that waits for another model may be waiting for its own group, so that cannot wait for
    // it.
    bool is_awaited = false;
  };
  struct Group {
    std::vector<Member> members;
    Log log;
    int catch_ups = 0;
    bool is_settled = false;
  };

  static bool IsHeldUp(const Group& group, const PhaseOf& phase_of);

  std::map<std::string, Group> groups_;      // By the log's name.
  std::map<size_t, std::string> log_names_;  // By position.
};

}  // namespace silt::run
