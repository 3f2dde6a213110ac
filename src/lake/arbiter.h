#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/json.h"

namespace silt::lake {

// A catalog that decides which commit of one table wins each version. Any thread may call it.
class Arbiter {
 public:
  struct Verdicts {
    int64_t latest_version = 0;
    // By version, the names of the staged files of those that may not be in the log yet.
    std::map<int64_t, std::string> staged;
  };

  struct Proposal {
    int64_t version = 0;
    int64_t time_ms = 0;
    std::string file_name;
    int64_t size_bytes = 0;
    // The catalog keeps a copy of these actions of the commit, and of the earlier metadata. Those
    // that the commit lacks are null.
    Json protocol;
    Json metadata;
    Json old_metadata;
    std::map<std::string, Json> domains;
  };

  virtual ~Arbiter() = default;

  virtual Verdicts Load() = 0;
  // Only Load tells whether it has won. Throws if the catalog has refused it for good.
  virtual void Propose(const Proposal& proposal) = 0;
  // Tells it that the log has all commits up to this one.
  virtual void ReportPublished(int64_t version) = 0;
};

}  // namespace silt::lake
