#include "storage/credentials.h"

#include <mutex>
#include <ranges>

#include "base/clock.h"
#include "base/error.h"
#include "base/shared_library.h"
#include "storage/path.h"

namespace silt::storage {
namespace {

struct HeldGrant {
  std::map<std::string, std::string> variables;
  int64_t renews_ms = 0;
  std::function<Grant()> renew;

  // Half of its life is left for the files that were opened with it.
  void Take(Grant grant) {
    for (const auto& [name, value] : grant.variables) {
      if (name.ends_with("_TOKEN") || name.ends_with("_KEY")) {
        KeepSecret(value, "***");
      }
    }
    variables = std::move(grant.variables);
    renews_ms = (NowMillis() + grant.expires_ms) / 2;
  }
};

struct HeldGrants {
  std::mutex mutex;
  std::map<std::string, HeldGrant> by_prefix;
};

HeldGrants& AllGrants() {
  static HeldGrants grants;
  return grants;
}

}  // namespace

void UseGrant(const std::string& prefix, Grant grant, std::function<Grant()> renew) {
  const std::scoped_lock lock(AllGrants().mutex);
  HeldGrant& held = AllGrants().by_prefix[Resolve("/", prefix) + "/"];
  held.renew = std::move(renew);
  // Other credentials need another client, so those in use stay while they last.
  if (NowMillis() >= held.renews_ms) {
    held.Take(std::move(grant));
  }
}

std::map<std::string, std::string> GrantFor(const std::string& url) {
  const std::scoped_lock lock(AllGrants().mutex);
  for (auto& [prefix, held] : std::views::reverse(AllGrants().by_prefix)) {
    if ((url + "/").starts_with(prefix)) {
      if (NowMillis() >= held.renews_ms) {
        held.Take(held.renew());
      }
      return held.variables;
    }
  }
  return {};
}

objects::AwsIdentity FindAwsIdentity() {
  static const SharedLibrary kModule("libsilt_s3.so");
  objects::AwsIdentity identity;
  reinterpret_cast<decltype(&silt_find_aws_identity)>(kModule.Find("silt_find_aws_identity"))(
      identity);
  if (identity.key_id.empty()) {
    throw Error(
        "there are no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
        "AWS_PROFILE.");
  }
  return identity;
}

}  // namespace silt::storage
