#pragma once

#include "delta/actions.h"
#include "engine/tokens.h"

// The parts of a table's definition that statements and model headers share.
namespace silt::engine {

// Reads a type in DuckDB's or Spark's spelling, as the Delta type that holds it. Where the two
// differ, as for TIMESTAMP, it has DuckDB's meaning.
delta::DataType ReadType(TokenReader& reader);

// (name = value, ...)
delta::Properties ReadProperties(TokenReader& reader);
std::string ReadPropertyName(TokenReader& reader);

}  // namespace silt::engine
