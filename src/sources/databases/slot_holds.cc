#include "sources/databases/slot_holds.h"

#include "base/hash.h"
#include "base/ids.h"
#include "base/strings.h"
#include "sources/databases/slot_home.h"
#include "storage/path.h"

namespace silt::sources::databases {
namespace {

std::string HoldName(const SlotHolds::Hold& hold) {
  return fmt::format("{:016x}-{:016x}-{}", hold.committed, hold.reached, hold.epoch);
}

std::string PublicationName(const std::string& slot, const std::string& model) {
  return slot + "_" + HashBytes(model).Hex().substr(0, 12);
}

std::vector<SlotHolds::Hold> HoldsAmong(const std::vector<std::string>& names) {
  const auto is_position = [](const std::string& text) {
    return text.size() == 16 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
  };
  std::vector<SlotHolds::Hold> holds;
  for (const std::string& name : names) {
    const std::vector<std::string> parts = Split(name + "--", '-');
    if (is_position(parts[0]) && is_position(parts[1])) {
      holds.push_back(
          {std::stoull(parts[0], nullptr, 16), std::stoull(parts[1], nullptr, 16), parts[2]});
    }
  }
  return holds;
}

}  // namespace

SlotHolds::SlotHolds(engine::Session& session, std::string slot, const std::string& model)
    : storage_(session.storage()),
      slot_(std::move(slot)),
      model_(Lower(model)),
      folder_(storage::JoinPath(storage::JoinPath(SlotsFolder(session), slot_), model_)) {}

std::string SlotHolds::SlotName(engine::Session& session, const std::string& database) {
  return "silt_" + HashBytes(SlotsId(session) + database).Hex().substr(0, 16);
}

std::string SlotHolds::publication() const {
  return PublicationName(slot_, model_);
}

std::vector<SlotHolds::Hold> SlotHolds::In(const std::string& folder) const {
  return HoldsAmong(storage_.List(folder, ""));
}

std::optional<SlotHolds::Hold> SlotHolds::Find(uint64_t committed) const {
  std::optional<Hold> furthest;
  for (const Hold& hold : In(folder_)) {
    if (hold.committed == committed && (!furthest || hold.reached >= furthest->reached)) {
      furthest = hold;
    }
  }
  return furthest;
}

std::optional<SlotHolds::Hold> SlotHolds::Furthest() const {
  std::optional<Hold> furthest;
  for (const Hold& hold : In(folder_)) {
    if (hold.committed != 0 && (!furthest || hold.reached >= furthest->reached)) {
      furthest = hold;
    }
  }
  return furthest;
}

int64_t SlotHolds::NoteFailure(int64_t now_micros) const {
  constexpr std::string_view kMarker = "failing-";
  for (const std::string& name : storage_.List(folder_, kMarker)) {
    if (name.starts_with(kMarker)) {
      return ParseInteger(name.substr(kMarker.size())).value_or(now_micros);
    }
  }
  storage_.PutIfAbsent(storage::JoinPath(folder_, fmt::format("{}{}", kMarker, now_micros)), "");
  return now_micros;
}

bool SlotHolds::empty() const {
  return In(folder_).empty();
}

// The last part keeps racing runs apart.
std::string SlotHolds::Add(uint64_t position, const std::string& epoch) const {
  std::string name = fmt::format("{}-{:x}", HoldName({0, position, epoch}), RandomBits());
  storage_.PutIfAbsent(storage::JoinPath(folder_, name), "");
  return name;
}

void SlotHolds::Release(const std::string& name) const {
  storage_.Remove(storage::JoinPath(folder_, name));
}

void SlotHolds::Set(const Hold& hold) const {
  const std::string current = HoldName(hold);
  std::vector<std::string> names = storage_.List(folder_, "");
  // A name with a dot is a file that a racing run is about to put in place.
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with(kProjectMarker) || name.starts_with('.');
  });
  if (names == std::vector{current}) {
    return;
  }
  // A run that has overtaken this one may have moved the slot up to its own hold.
  const auto is_further = [&](const Hold& other) {
    return other.epoch == hold.epoch && other.committed >= hold.committed &&
           other.reached > hold.reached;
  };
  if (std::ranges::any_of(HoldsAmong(names), is_further)) {
    return;
  }
  storage_.PutIfAbsent(storage::JoinPath(folder_, current), "");
  for (const std::string& name : names) {
    if (name != current) {
      Release(name);
    }
  }
}

void SlotHolds::Remove() const {
  storage_.RemoveFolder(folder_);
}

std::vector<SlotHolds::Hold> SlotHolds::OfPublished(
    const std::set<std::string>& publications) const {
  std::vector<Hold> holds;
  const std::string slot_folder = storage::ParentOf(folder_);
  for (const std::string& model : storage_.List(slot_folder, "")) {
    if (publications.contains(PublicationName(slot_, model))) {
      std::ranges::copy(In(storage::JoinPath(slot_folder, model)), std::back_inserter(holds));
    }
  }
  return holds;
}

}  // namespace silt::sources::databases
