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

// Throws if this output of the query is NULL in some row because a value did not fit its column.
void RefuseRescuedOutput(const SourceBatch& batch, const std::string& output);

// Throws if a key of the kind is computed from such a value, and so need not be NULL.
void RefuseRescuedInComputedKeys(const SourceBatch& batch);

}  // namespace silt::run
