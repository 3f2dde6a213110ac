#include "sources/databases/abandoned_holds.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/strings.h"
#include "sources/databases/postgres_slot.h"
#include "sources/databases/slot_home.h"
#include "storage/path.h"

namespace silt::sources::databases {
namespace {

// It is followed by the time at which the hold was first found so.
constexpr std::string_view kAbandonedMarker = "abandoned-";

// By model.
std::map<std::string, std::vector<std::string>> HeldSlots(engine::Session& session) {
  std::map<std::string, std::vector<std::string>> slots;
  const std::string folder = SlotsFolder(session);
  for (const std::string& slot : session.storage().List(folder, "silt_")) {
    for (const std::string& model : session.storage().List(storage::JoinPath(folder, slot), "")) {
      if (!SlotHolds(session, slot, model).empty()) {
        slots[model].push_back(slot);
      }
    }
  }
  return slots;
}

std::vector<std::string> SlotsHeldBy(engine::Session& session, const std::string& model) {
  std::vector<std::string> slots = session.storage().List(SlotsFolder(session), "silt_");
  std::erase_if(slots,
                [&](const std::string& slot) { return SlotHolds(session, slot, model).empty(); });
  return slots;
}

std::string MarkerOf(const project::Config& project) {
  return std::string(kProjectMarker) + HashBytes(project.name).Hex().substr(0, 12);
}

// Empty if the model has committed no position.
std::string SlotInUse(engine::Session& session, const std::string& model) {
  const lake::TablePtr table = session.warehouse().TableNamed(Split(model, '.'));
  const auto version = table->LatestVersion();
  const auto progress = version ? table::ReadProgress(table, *version) : std::nullopt;
  return progress && progress->source.is_object()
             ? progress->source.value(Json::json_pointer("/position/slot"), "")
             : "";
}

// Nothing if none of the project's connections leads to the slot's database.
std::optional<std::vector<std::string>> WithdrawFrom(engine::Session& session,
                                                     const project::Config& project,
                                                     const std::string& slot,
                                                     const std::string& model) {
  std::optional<std::vector<std::string>> dropped;
  for (const auto& [name, connection] : project.connections) {
    std::optional<Postgres> server;
    try {
      if (const project::Address address = connection.Resolve();
          address.scheme.starts_with("postgres")) {
        server.emplace(address);
      }
    } catch (const Error&) {
      continue;  // It may have nothing to do with the slot.
    }
    if (!server) {
      continue;
    }
    const PostgresSlot candidate(session, *server, model);
    if (candidate.holds().slot() == slot) {
      std::ranges::copy(candidate.Withdraw(),
                        std::back_inserter(dropped ? *dropped : dropped.emplace()));
    }
  }
  return dropped;
}

std::string ByHand(const SlotHolds& holds) {
  return fmt::format(
      "No connection of the project reaches its database. Run DROP PUBLICATION {} there and, if no "
      "other model reads from it, SELECT pg_drop_replication_slot('{}').",
      holds.publication(), holds.slot());
}

void TendAbandoned(engine::Session& session, const project::Config& project, const SlotHolds& holds,
                   const std::string& model, int64_t now_micros) {
  std::optional<int64_t> found_at;
  bool is_claimed = false;
  bool is_ours = false;
  for (const std::string& name : session.storage().List(holds.folder(), "")) {
    is_claimed |= name.starts_with(kProjectMarker);
    is_ours |= name == MarkerOf(project);
    if (name.starts_with(kAbandonedMarker) && !found_at) {
      found_at = ParseInteger(name.substr(kAbandonedMarker.size()));
    }
  }
  if (is_claimed && !is_ours) {
    return;
  }
  if (!found_at) {
    found_at = std::min(now_micros, NowMicros());
    session.storage().PutIfAbsent(
        storage::JoinPath(holds.folder(), fmt::format("{}{}", kAbandonedMarker, *found_at)), "");
  }
  const std::string fact =
      fmt::format("{} no longer reads from the replication slot {}", model, holds.slot());
  if (now_micros < *found_at + kMicrosPerDay) {
    Warn(fmt::format(
        "{}, but Postgres keeps its log for it until {} UTC. If the model was deleted, silt drop "
        "{} ends that now, and deletes its table.",
        fact, ReplaceAll(FormatIsoTime(*found_at + kMicrosPerDay).substr(0, 16), "T", " "), model));
  } else if (WithdrawFrom(session, project, holds.slot(), model)) {
    Warn(fact + ", so Postgres keeps no more log for it. Its table stays.");
  } else {
    Warn(fmt::format("{}, but Postgres keeps its log for it. {}", fact, ByHand(holds)));
  }
}

// The model may be back without having run.
void Claim(engine::Session& session, const project::Config& project, const SlotHolds& holds) {
  const std::vector<std::string> names = session.storage().List(holds.folder(), "");
  for (const std::string& name : names) {
    if (name.starts_with(kAbandonedMarker)) {
      holds.Release(name);
    }
  }
  if (std::ranges::count(names, MarkerOf(project)) == 0) {
    session.storage().PutIfAbsent(storage::JoinPath(holds.folder(), MarkerOf(project)), "");
  }
}

}  // namespace

void ReleaseAbandonedHolds(engine::Session& session, const project::Config& project,
                           const std::set<std::string>& followers, int64_t now_micros) {
  const auto held = HeldSlots(session);
  if (held.empty() || OriginalWarehouse(session)) {
    return;
  }
  for (const auto& [model, slots] : held) {
    for (const std::string& slot : slots) {
      const SlotHolds holds(session, slot, model);
      if (followers.contains(model) && (slots.size() == 1 || SlotInUse(session, model) == slot)) {
        Claim(session, project, holds);
      } else {
        TendAbandoned(session, project, holds, model, now_micros);
      }
    }
  }
}

void ClaimHolds(engine::Session& session, const project::Config& project,
                const std::string& model) {
  for (const std::string& slot : SlotsHeldBy(session, model)) {
    Claim(session, project, SlotHolds(session, slot, model));
  }
}

bool HasHolds(engine::Session& session, const std::string& model) {
  return !SlotsHeldBy(session, model).empty();
}

std::vector<std::string> DropHolds(engine::Session& session, const project::Config& project,
                                   const std::string& model) {
  std::vector<std::string> dropped;
  const bool is_copy = OriginalWarehouse(session).has_value();
  for (const std::string& slot : SlotsHeldBy(session, model)) {
    const SlotHolds holds(session, slot, model);
    if (const auto some = is_copy ? std::nullopt : WithdrawFrom(session, project, slot, model)) {
      dropped.insert(dropped.end(), some->begin(), some->end());
    } else if (!is_copy) {
      Warn(fmt::format("{} had a replication slot. {}", model, ByHand(holds)));
    }
    holds.Remove();
  }
  return dropped;
}

}  // namespace silt::sources::databases
