#pragma once

#include "base/unreadable.h"

namespace silt::sources::records {

// One record cannot be read. The message leaves out where.
class BadRecord : public Error {
 public:
  using Error::Error;
};

}  // namespace silt::sources::records
