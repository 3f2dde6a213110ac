#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// How Avro and Kafka Connect encode times, turned into JSON.
namespace silt::sources::records {

// `logical_type` is Avro's: date, or timestamp-UNIT with or without local- before it. A time whose
// year does not have four digits stays a number, and is rescued.
std::string TimeText(std::string_view logical_type, int64_t count);

}  // namespace silt::sources::records
