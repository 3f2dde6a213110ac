#pragma once

#include <string>

#include "engine/scan/row_producer.h"
#include "sources/messages/message.h"

// A message's headers, packed into one string while its batch is held.
namespace silt::sources::messages {

void PackHeader(const Header& header, std::string& packed);
// The value of the last header with the key.
std::optional<std::string_view> LastHeader(std::string_view packed, std::string_view key);

// The field of _metadata, which is a list of key and value as in Spark.
schema::Field HeadersField();
void WriteHeaders(std::string_view packed, engine::ColumnWriter& column, size_t row);

}  // namespace silt::sources::messages
