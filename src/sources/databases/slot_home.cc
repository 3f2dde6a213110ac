#include "sources/databases/slot_home.h"

#include <unistd.h>

#include <filesystem>

#include "base/hash.h"
#include "base/ids.h"
#include "storage/path.h"

namespace silt::sources::databases {
namespace {

constexpr const char* kSlotsBelowRoot = "_silt/slots";

std::string HomePath(engine::Engine& engine) {
  return storage::JoinPath(SlotsFolder(engine), "home");
}

Json NotedHome(engine::Engine& engine) {
  const Json home =
      Json::parse(engine.storage().ReadIfPresent(HomePath(engine)).value_or(""), nullptr, false);
  return home.is_object() ? home : Json();
}

// A folder keeps its inode when it is renamed, or mounted in another container.
Json PresentHome(engine::Engine& engine) {
  Json home = {{"root", engine.warehouse().root()}};
  if (!storage::IsUrl(engine.warehouse().root())) {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    home["host"] = HashBytes(host.data()).Hex();
    home["inode"] = engine.storage().Stat(SlotsFolder(engine)).value_or(storage::FileInfo()).inode;
  }
  return home;
}

bool HasSameSlots(engine::Engine& engine, const std::string& root) {
  const std::string folder = storage::JoinPath(root, kSlotsBelowRoot);
  std::error_code ignored;
  try {
    return !std::filesystem::equivalent(folder, SlotsFolder(engine), ignored) &&
           engine.storage().ReadIfPresent(storage::JoinPath(folder, "id")) == SlotsId(engine);
  } catch (const Error&) {
    return true;  // It may be there, for all that can be seen.
  }
}

}  // namespace

std::string SlotsFolder(engine::Engine& engine) {
  return storage::JoinPath(engine.warehouse().root(), kSlotsBelowRoot);
}

std::string SlotsId(engine::Engine& engine) {
  return engine.storage().ReadIfPresent(storage::JoinPath(SlotsFolder(engine), "id")).value_or("");
}

std::optional<std::string> OriginalWarehouse(engine::Engine& engine) {
  Json noted = NotedHome(engine);
  Json present = PresentHome(engine);
  if (noted.is_null() || noted == present) {
    return std::nullopt;
  }
  const std::string root = noted.value("root", "");
  if (root != engine.warehouse().root() && HasSameSlots(engine, root)) {
    return root;
  }
  if (noted.contains("host") && noted["host"] != present["host"] &&
      noted["inode"] != present["inode"]) {
    return root + " on another machine";
  }
  return std::nullopt;
}

void RefuseCopy(engine::Engine& engine) {
  if (const auto original = OriginalWarehouse(engine)) {
    throw Error(
        "this warehouse is a copy of {}, and reading from its replication slot would take changes "
        "away from that. Run with --compare to give the copy a slot of its own. If it has taken "
        "the original's place, delete {}.",
        *original, HomePath(engine));
  }
}

void SettleSlotHome(engine::Engine& engine, bool may_part) {
  storage::Storage& storage = engine.storage();
  if (NotedHome(engine) == PresentHome(engine)) {
    return;
  }
  if (!may_part) {
    RefuseCopy(engine);
  } else if (OriginalWarehouse(engine)) {
    // The id goes first, so that a crash leaves no claim on the original's slots.
    storage.Remove(storage::JoinPath(SlotsFolder(engine), "id"));
    storage.RemoveFolder(SlotsFolder(engine));
  }
  storage.PutIfAbsent(storage::JoinPath(SlotsFolder(engine), "id"), NewId());
  storage.Replace(HomePath(engine), ToText(PresentHome(engine)));
}

}  // namespace silt::sources::databases
