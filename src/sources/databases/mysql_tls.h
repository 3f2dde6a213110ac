#pragma once

#include <cstdint>

#include "project/connection.h"

struct st_mysql;  // NOLINT(readability-identifier-naming)

namespace silt {
class SharedLibrary;
}

namespace silt::sources::databases {

const SharedLibrary& MysqlLibrary();

// The values of --ssl-mode in MySQL's own client, from the weakest.
enum class TlsMode : uint8_t { kDisabled, kPreferred, kRequired, kVerifyCa, kVerifyIdentity };

// Throws UsageError.
TlsMode TlsModeOf(const project::Address& address);
// With any mode but kDisabled, a server without TLS or with a certificate that does not pass is
// refused before the password is sent.
void SetTlsOptions(st_mysql* connection, const project::Address& address, TlsMode mode);

}  // namespace silt::sources::databases
