#pragma once

#include <string>

#include "run/workspace.h"
#include "web/table_views.h"

namespace silt::web {

// Which parts of a model's long lists and values are wanted. Pages count from 1.
struct ViewRequest {
  int64_t runs_page = 1;
  int64_t quarantine_page = 1;
  int64_t versions_page = 1;
  std::string whole_value;  // See TableViews.
};

// What the page shows of one model. A part that cannot be read is left out, and `faults` says why.
Json ModelView(run::Workspace& workspace, const run::Step& step, const ViewRequest& request,
               TableViews& tables);

}  // namespace silt::web
