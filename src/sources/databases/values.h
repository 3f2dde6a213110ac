#pragma once

#include <string_view>

#include "engine/scan/row_producer.h"

namespace silt::sources::databases {

// Writes a value that is spelled as Postgres spells it. Returns false if the type cannot hold all
// of it.
bool WriteValue(engine::ColumnWriter& column, size_t row, const schema::DataType& type,
                std::string_view text);

}  // namespace silt::sources::databases
