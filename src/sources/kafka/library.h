#pragma once

#include <librdkafka/rdkafka.h>

#include <memory>

#include "base/shared_library.h"
#include "project/connection.h"

#define RD(name) SILT_FROM_LIBRARY(::silt::sources::kafka::Library, rd_kafka_##name)

namespace silt::sources::kafka {

const SharedLibrary& Library();

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// A consumer's settings: silt's defaults, the connection's own, and those that must not change.
Owned<rd_kafka_conf_t> Configure(const project::Address& address, const std::string& group);

}  // namespace silt::sources::kafka
