#pragma once

#include "engine/arrow.h"
#include "run/workspace.h"

namespace silt::api {

struct Answer {
  Json reply = {{"exit_code", ExitCode::kDone}};
  std::shared_ptr<const engine::ArrowRows> rows;
};

// Both read the request that python/silt/native.py makes.
run::WorkspaceOptions OptionsOf(const Json& request);
Answer Perform(run::Workspace& workspace, const Json& request);

}  // namespace silt::api
