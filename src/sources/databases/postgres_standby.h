#pragma once

#include <memory>
#include <string>

#include "sources/databases/postgres.h"

// A connection may lead to a standby. What only the primary can do is done on that, if it is among
// the connection's hosts.
namespace silt::sources::databases {

bool IsStandby(Postgres& server);

// Runs statements that write, and waits until `server` shows their effect. Without a primary, it
// throws what a user without the rights would get.
void WriteOnPrimary(Postgres& server, const std::string& statements);

// A standby can begin a slot only at a record of the transactions that are running, which an idle
// primary does not write. This asks for such records for as long as the result lives.
[[nodiscard]] std::shared_ptr<void> PromptPrimary(Postgres& server);

inline constexpr const char* kNotPermitted = "42501";

}  // namespace silt::sources::databases
