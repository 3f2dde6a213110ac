#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sources/source.h"

namespace silt::run {

// A query's rows as @source. `*` leaves out its column _metadata, if it has one.
engine::Relation GivenAsSource(engine::Session& session, const std::string& query);

// Takes the place of a model's source. Each feed has one batch, with the query's rows, or none
// without a query.
std::unique_ptr<sources::Source> MakeGivenSource(std::optional<std::string> query,
                                                 bool gives_change_rows);

}  // namespace silt::run
