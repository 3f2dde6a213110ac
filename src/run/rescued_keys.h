#pragma once

#include <string>

#include "run/batch_writer.h"

// Rows whose keys were rescued would count as one, and those whose order was would count as oldest.
namespace silt::run {

struct SourceBatch {
  engine::Engine& engine;
  const Step& step;
  const BatchWriter& writer;
  project::Bindings bindings;
};

// Throws if this output of the query depends on a value that did not fit its column.
void RefuseRescuedOutput(const SourceBatch& batch, const std::string& output);

// The same for those keys and orders of the kind that are computed, and so need not be NULL.
void RefuseRescuedInComputedKeys(const SourceBatch& batch);

}  // namespace silt::run
