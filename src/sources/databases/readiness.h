#pragma once

#include <string>
#include <vector>

#include "sources/databases/client.h"

namespace silt::sources::databases {

// How a whole database would be replicated, and what that still lacks.
struct Readiness {
  struct Lack {
    std::string what;
    std::vector<std::string> statements;
    bool is_required = true;  // Else fixing it only makes runs cheaper.
  };

  std::string source;  // CDC or SNAPSHOT.
  std::vector<std::string> patterns;
  int64_t table_count = 0;
  std::vector<Lack> lacks;
};

// It changes nothing.
Readiness InspectDatabase(const project::Address& address, const std::string& base_folder);

}  // namespace silt::sources::databases
