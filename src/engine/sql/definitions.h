#pragma once

#include "engine/sql/tokens.h"
#include "lake/table.h"

// The parts of a table's definition that statements and model headers share.
namespace silt::engine {

// Reads a type in DuckDB's or Spark's spelling, as the Delta type that holds it. Where the two
// differ, as for TIMESTAMP, it has DuckDB's meaning.
schema::DataType ReadType(TokenReader& reader);

// (name = value, ...)
lake::Properties ReadProperties(TokenReader& reader);
std::string ReadPropertyName(TokenReader& reader);

}  // namespace silt::engine
