#include "sources/databases/slot_holds.h"

#include "base/hash.h"
#include "base/ids.h"
#include "base/strings.h"
#include "storage/path.h"

namespace silt::sources::databases {
namespace {

std::string HoldName(uint64_t committed, uint64_t reached) {
  return fmt::format("{:016x}-{:016x}", committed, reached);
}

std::optional<uint64_t> ReachedIn(const std::string& name) {
  return name.size() == HoldName(0, 0).size()
             ? std::optional(std::stoull(name.substr(17), nullptr, 16))
             : std::nullopt;
}

}  // namespace

SlotHolds::SlotHolds(engine::Engine& engine, const std::string& database, const std::string& model)
    : storage_(engine.storage()) {
  // A slot's name is unique in its whole server, and says nothing of where the warehouse lies.
  const std::string id_path = storage::JoinPath(engine.warehouse().root(), "_silt/slots/id");
  if (!storage_.Stat(id_path)) {
    storage_.PutIfAbsent(id_path, NewId());
  }
  slot_ = "silt_" + HashBytes(storage_.ReadAll(id_path) + database).Hex().substr(0, 16);
  publication_ = slot_ + "_" + HashBytes(Lower(model)).Hex().substr(0, 12);
  slot_folder_ = storage::JoinPath(storage::ParentOf(id_path), slot_);
  folder_ = storage::JoinPath(slot_folder_, Lower(model));
}

uint64_t SlotHolds::ResumeFrom(uint64_t committed) const {
  uint64_t position = committed;
  for (const std::string& name : storage_.List(folder_, "")) {
    if (name.starts_with(HoldName(committed, 0).substr(0, 17))) {
      position = std::max(position, ReachedIn(name).value_or(0));
    }
  }
  return position;
}

void SlotHolds::Add(uint64_t position) const {
  storage_.PutIfAbsent(storage::JoinPath(folder_, HoldName(0, position)), "");
}

void SlotHolds::Release(uint64_t position) const {
  storage_.Remove(storage::JoinPath(folder_, HoldName(0, position)));
}

void SlotHolds::Set(uint64_t committed, uint64_t reached) const {
  const std::string current = HoldName(committed, reached);
  storage_.PutIfAbsent(storage::JoinPath(folder_, current), "");
  for (const std::string& name : storage_.List(folder_, "")) {
    if (name != current) {
      storage_.Remove(storage::JoinPath(folder_, name));
    }
  }
}

void SlotHolds::Remove() const {
  storage_.RemoveFolder(folder_);
}

std::optional<uint64_t> SlotHolds::Oldest() const {
  std::optional<uint64_t> oldest;
  for (const std::string& model : storage_.List(slot_folder_, "")) {
    for (const std::string& name : storage_.List(storage::JoinPath(slot_folder_, model), "")) {
      if (const auto reached = ReachedIn(name)) {
        oldest = std::min(oldest.value_or(*reached), *reached);
      }
    }
  }
  return oldest;
}

}  // namespace silt::sources::databases
