#pragma once

#include <string>
#include <vector>

#include "run/pipeline.h"

namespace silt::run {

// Some sources give only the key of a row that was deleted, and nothing of what an update replaced.
// A filter in the model's query would drop the first, and hide that the second has left the table.
// So their removals go around the query.
//
// Returns the query with those removals, for a source whose key is `source_key`. Throws if the
// kind's key does not follow from that.
std::string WithRemovals(const Step& step, const kinds::Rows& rows,
                         const std::vector<std::string>& source_key);

// The outputs of the query that pass the source's key on. If it lacks one, the rows have no key, or
// else it throws if that `is_needed`.
std::vector<std::string> OutputsWithKey(const project::Model& model, const schema::Schema& outputs,
                                        const std::vector<std::string>& source_key, bool is_needed);

// The columns of @source that these outputs of the query are made from.
std::vector<std::string> SourceColumnsOf(const project::Model& model,
                                         const std::vector<std::string>& outputs);
// Whether it is more than a column, or a cast of one.
bool IsComputed(const project::Model& model, const std::string& output);

}  // namespace silt::run
