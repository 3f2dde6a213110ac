#pragma once

#include <memory>
#include <string>

#include "run/workspace.h"

namespace silt::web {

struct Listener {
  std::string host = "127.0.0.1";
  int port = 8377;
};

// Serves the page, its data and the metrics, on threads of its own, for as long as it lives. It
// asks for the token in SILT_TOKEN if that is set, as it must be beyond loopback.
class Server {
 public:
  // Throws UsageError without a project or a needed token, and Error if it cannot listen.
  Server(std::shared_ptr<storage::Storage> storage, const run::WorkspaceOptions& options,
         const Listener& listener);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  const std::string& url() const { return url_; }

 private:
  class Routes;
  std::unique_ptr<Routes> routes_;
  std::string url_;
};

}  // namespace silt::web
