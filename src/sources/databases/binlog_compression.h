#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "sources/databases/bytes.h"

namespace silt::sources::databases {

// Visits the events within one that holds a compressed transaction of MySQL. `body` follows its
// header. They have no checksums.
void ForEachPackedEvent(ByteReader body, const std::function<void(std::string_view event)>& visit);

// The statement or the rows at the end of a compressed event of MariaDB.
std::string InflateEventPart(ByteReader part);

}  // namespace silt::sources::databases
