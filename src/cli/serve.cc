#include <semaphore>

#include "cli/commands.h"
#include "cli/stop_signals.h"

namespace silt::cli {

ExitCode Serve(const web::Listener& listener, const CommonOptions& common) {
  StopSignals::Block();
  std::binary_semaphore stopped(0);
  const StopSignals signals([&] { stopped.release(); }, [] {});
  const web::Server server(AllStorage(), WorkspaceOptionsOf(common), listener);
  fmt::print("{}\n", common.json ? ToText({{"url", server.url()}})
                                 : "Serving " + server.url() + " until Ctrl-C.");
  std::fflush(stdout);
  stopped.acquire();
  return ExitCode::kDone;
}

}  // namespace silt::cli
