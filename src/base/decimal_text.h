#pragma once

#include <string>
#include <string_view>

namespace silt {

// From a big-endian two's complement of any length, as Avro, Parquet and Kafka Connect store it.
std::string DecimalText(std::string_view bytes, int scale);

}  // namespace silt
