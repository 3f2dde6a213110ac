#pragma once

#include <string>

#include "sources/databases/bytes.h"

// Values of MySQL's binary log, as the text that a query gives for them.
namespace silt::sources::databases {

std::string ReadBinlogDecimal(ByteReader& reader, int precision, int scale);
// Each has `digits` digits after the point.
std::string ReadBinlogDateTime(ByteReader& reader, int digits);
std::string ReadBinlogTimestamp(ByteReader& reader, int digits);
std::string ReadBinlogTime(ByteReader& reader, int digits);

// A time is a number with 24 bits of microseconds below its other parts.
std::string FormatPackedDateTime(int64_t packed, int digits);
std::string FormatPackedTime(int64_t packed, int digits);

std::string BinlogJsonText(std::string_view bytes);

// MariaDB's text for the bytes of a UUID, and for those of an INET4 or an INET6.
std::string SpellUuid(std::string_view bytes);
std::string SpellAddress(std::string_view bytes);

}  // namespace silt::sources::databases
