#pragma once

#include <functional>
#include <map>
#include <string>

#include "storage/objects/bucket.h"

// Credentials that do not simply stand in the environment. Any thread may call these.
namespace silt::storage {

// Short-lived credentials, as in BucketAddress::granted.
struct Grant {
  std::map<std::string, std::string> variables;
  int64_t expires_ms = 0;
};

// From now on, objects below `prefix` are reached with this grant, and with what `renew` gives once
// that is about to expire.
void UseGrant(const std::string& prefix, Grant grant, std::function<Grant()> renew);
// By the longest prefix that has one. It is empty if none has.
std::map<std::string, std::string> GrantFor(const std::string& url);

// Throws if there are no credentials.
objects::AwsIdentity FindAwsIdentity();

}  // namespace silt::storage
