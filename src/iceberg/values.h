#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "schema/statistics.h"
#include "schema/types.h"

// Single values, as bounds and partitions have them. A datum is the form of avro_file.h: a number
// for integers, days and microseconds, and text for decimals. Null stands for one that cannot be
// had.
namespace silt::iceberg {

// Between a datum and the text of statistics and partition values.
Json DatumOfText(const std::string& text, const schema::DataType& type);
std::optional<schema::Bound> TextOf(const Json& datum, const schema::DataType& type);

// Between a datum and Iceberg's binary form. The bytes may be of a type from before a promotion.
Json DatumOfBytes(std::string_view bytes, const schema::DataType& type);
std::string BytesOf(const Json& datum, const schema::DataType& type);

bool IsLess(const Json& a, const Json& b, const schema::DataType& type);

}  // namespace silt::iceberg
