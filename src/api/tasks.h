#pragma once

#include "engine/arrow.h"
#include "run/workspace.h"
#include "statements/executor.h"

namespace silt::api {

struct Answer {
  Json reply = {{"exit_code", ExitCode::kDone}};
  std::shared_ptr<const engine::ArrowRows> rows;
};

// What a request works on. The executor belongs to the workspace's session.
struct Target {
  run::Workspace& workspace;
  statements::Executor& executor;
};

// Both read the request that python/silt/native.py makes.
run::WorkspaceOptions OptionsOf(const Json& request);
Answer Perform(const Target& target, const Json& request);

}  // namespace silt::api
