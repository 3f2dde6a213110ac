#pragma once

#include <memory>

#include "kinds/kind.h"
#include "spark/helper.h"

namespace silt::spark {

// Why Spark cannot run a model with this source and kind, if it cannot.
std::optional<std::string> WhyNotOnSpark(const project::Model& model,
                                         const project::KindTraits& traits,
                                         bool source_runs_on_spark);

// One batch on Spark, which reads the inputs, runs the query and writes the table's new files. The
// commit stays with silt, so it is the same whichever engine has run.
std::unique_ptr<kinds::Delegate> MakeJob(Helper& helper, engine::Session& session,
                                         const project::Model& model, const lake::TablePtr& target,
                                         bool reads_metadata);

// Throws UsageError unless the query can be translated. It needs no Spark.
void CheckTranslation(Helper& helper, engine::Session& session, const project::Model& model);

}  // namespace silt::spark
