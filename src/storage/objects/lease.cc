#include "storage/objects/lease.h"

#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <fstream>
#include <set>
#include <thread>

#include "base/clock.h"
#include "base/hash.h"
#include "base/ids.h"
#include "base/json.h"

namespace silt::storage::objects {
namespace {

constexpr int64_t kLeaseMillis = 30'000;
constexpr auto kRenewal = std::chrono::milliseconds(kLeaseMillis / 3);

// The same for all processes that can tell by its id whether another still runs.
std::string ProcessSpace() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat space{};
  const bool is_known = !boot.empty() && stat("/proc/self/ns/pid", &space) == 0;
  return HashBytes(is_known ? boot + std::to_string(space.st_ino) : NewId()).Hex();
}

// One that was killed stays a zombie until its parent has taken note.
bool IsRunning(pid_t process) {
  std::string facts;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), facts);
  const bool is_zombie = !facts.empty() && facts.substr(facts.rfind(')')).starts_with(") Z");
  return !is_zombie && (kill(process, 0) == 0 || errno != ESRCH);
}

std::string LeaseText() {
  return ToText({{"id", NewId()},
                 {"machine", ProcessSpace()},
                 {"process", getpid()},
                 {"expires_at", NowMillis() + kLeaseMillis}});
}

// The tags of leases that this process is done with and could not delete. Others must wait until
// they expire, but it may take them again.
class Unreleased {
 public:
  static Unreleased& OfProcess() {
    static Unreleased unreleased;
    return unreleased;
  }

  void Add(const std::string& tag) {
    const std::scoped_lock lock(mutex_);
    tags_.insert(tag);
  }
  bool Take(const std::string& tag) {
    const std::scoped_lock lock(mutex_);
    return tags_.erase(tag) > 0;
  }

 private:
  std::mutex mutex_;
  std::set<std::string> tags_;
};

class Lease final : public Lock {
 public:
  Lease(Client& client, std::string key, std::string tag)
      : client_(client),
        key_(std::move(key)),
        tag_(std::move(tag)),
        renewer_(std::bind_front(&Lease::KeepRenewing, this)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() override {
    renewer_.request_stop();
    renewer_.join();
    if (!tag_ || NowMillis() >= renewed_ms_ + kLeaseMillis) {
      return;
    }
    try {
      client_.Delete(key_);
    } catch (const Error&) {
      Unreleased::OfProcess().Add(*tag_);
    }
  }

 private:
  void KeepRenewing(const std::stop_token& ended) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleep;
    while (tag_ && !sleep.wait_for(lock, ended, kRenewal, [&] { return ended.stop_requested(); })) {
      try {
        const int64_t now_ms = NowMillis();
        tag_ = client_.Put(key_, LeaseText(), {.tag = *tag_});
        renewed_ms_ = now_ms;
      } catch (const Error&) {
        continue;  // If it expires, a rival only does work in vain.
      }
    }
  }

  Client& client_;
  std::string key_;
  std::optional<std::string> tag_;  // Nothing once another process has taken it over.
  int64_t renewed_ms_ = NowMillis();
  std::jthread renewer_;
};

}  // namespace

bool IsHeld(const std::string& text) {
  const Json lease = Json::parse(text, nullptr, false);
  if (!lease.is_object() || !lease.value("expires_at", Json()).is_number() ||
      lease["expires_at"] < NowMillis()) {
    return false;
  }
  const Json process = lease.value("process", Json());
  return lease.value("machine", Json()) != ProcessSpace() || !process.is_number_unsigned() ||
         IsRunning(process);
}

std::unique_ptr<Lock> TryLease(Client& client, const std::string& key) {
  constexpr int64_t kMostLeaseBytes = 1024;
  client.CheckMayWrite(key);
  std::optional<std::string> tag = client.Put(key, LeaseText(), {.is_absent = true});
  try {
    if (!tag) {
      const Download held = client.Get(key, {0, kMostLeaseBytes});
      if (Unreleased::OfProcess().Take(held.object.tag) || !IsHeld(held.bytes)) {
        tag = client.Put(key, LeaseText(), {.tag = held.object.tag});
      }
    }
  } catch (const NotFoundError&) {
    tag = client.Put(key, LeaseText(), {.is_absent = true});
  }
  return tag ? std::make_unique<Lease>(client, key, *tag) : nullptr;
}

}  // namespace silt::storage::objects
