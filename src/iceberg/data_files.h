#pragma once

#include "iceberg/manifest.h"
#include "iceberg/table_state.h"
#include "schema/data_file.h"

namespace silt::iceberg {

// The entry's file without its deletes. Its statistics hold all that its bounds and its partition
// tell of its rows.
schema::DataFile DataFileOf(const TableState& state, const Entry& entry);

// False if their bounds show that no row of the one equals a row of the other in this field.
bool MayShareValue(const TableState& state, const Entry& a, const Entry& b, int64_t field_id);

}  // namespace silt::iceberg
