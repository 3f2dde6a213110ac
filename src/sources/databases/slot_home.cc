#include "sources/databases/slot_home.h"

#include <unistd.h>

#include <filesystem>
#include <mutex>

#include "base/hash.h"
#include "base/ids.h"
#include "storage/path.h"

namespace silt::sources::databases {
namespace {

constexpr const char* kSlotsBelowRoot = "_silt/slots";

std::string HomePath(engine::Session& session) {
  return storage::JoinPath(SlotsFolder(session), "home");
}

Json NotedHome(engine::Session& session) {
  const Json home =
      Json::parse(session.storage().ReadIfPresent(HomePath(session)).value_or(""), nullptr, false);
  return home.is_object() ? home : Json();
}

// A folder keeps its inode when it is renamed, or mounted in another container.
Json PresentHome(engine::Session& session) {
  Json home = {{"root", session.warehouse().root()}};
  if (!storage::IsUrl(session.warehouse().root())) {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    home["host"] = HashBytes(host.data()).Hex();
    home["inode"] =
        session.storage().Stat(SlotsFolder(session)).value_or(storage::FileInfo()).inode;
  }
  return home;
}

bool HasSameSlots(engine::Session& session, const std::string& root) {
  const std::string folder = storage::JoinPath(root, kSlotsBelowRoot);
  std::error_code ignored;
  try {
    return !std::filesystem::equivalent(folder, SlotsFolder(session), ignored) &&
           session.storage().ReadIfPresent(storage::JoinPath(folder, "id")) == SlotsId(session);
  } catch (const Error&) {
    return true;  // It may be there, for all that can be seen.
  }
}

}  // namespace

std::string SlotsFolder(engine::Session& session) {
  return storage::JoinPath(session.warehouse().root(), kSlotsBelowRoot);
}

std::string SlotsId(engine::Session& session) {
  return session.storage()
      .ReadIfPresent(storage::JoinPath(SlotsFolder(session), "id"))
      .value_or("");
}

std::optional<std::string> OriginalWarehouse(engine::Session& session) {
  Json noted = NotedHome(session);
  Json present = PresentHome(session);
  if (noted.is_null() || noted == present) {
    return std::nullopt;
  }
  const std::string root = noted.value("root", "");
  if (root != session.warehouse().root() && HasSameSlots(session, root)) {
    return root;
  }
  if (noted.contains("host") && noted["host"] != present["host"] &&
      noted["inode"] != present["inode"]) {
    return root + " on another machine";
  }
  return std::nullopt;
}

void RefuseCopy(engine::Session& session) {
  if (const auto original = OriginalWarehouse(session)) {
    throw Error(
        "this warehouse is a copy of {}, and reading from its replication slot would take changes "
        "away from that. Run with --compare to give the copy a slot of its own. If it has taken "
        "the original's place, delete {}.",
        *original, HomePath(session));
  }
}

void SettleSlotHome(engine::Session& session, bool may_part) {
  // Models that run side by side must agree on the new names.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  storage::Storage& storage = session.storage();
  if (NotedHome(session) == PresentHome(session)) {
    return;
  }
  if (!may_part) {
    RefuseCopy(session);
  } else if (OriginalWarehouse(session)) {
    // The id goes first, so that a crash leaves no claim on the original's slots.
    storage.Remove(storage::JoinPath(SlotsFolder(session), "id"));
    storage.RemoveFolder(SlotsFolder(session));
  }
  storage.PutIfAbsent(storage::JoinPath(SlotsFolder(session), "id"), NewId());
  storage.Replace(HomePath(session), ToText(PresentHome(session)));
}

}  // namespace silt::sources::databases
