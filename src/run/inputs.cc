#include "run/inputs.h"

#include "base/hash.h"
#include "base/strings.h"
#include "delta/history.h"
#include "storage/pattern.h"
#include "table/quarantine.h"

namespace silt::run {
namespace {

bool HasChanged(const delta::Log& log, const Json& mark) {
  const auto latest = log.ListTail().LatestVersion();
  if (!latest || mark.is_null()) {
    return true;
  }
  const int64_t marked = mark["version"];
  if (*latest < marked || mark["commit"] != log.CommitDigest(marked)) {
    return true;
  }
  for (int64_t version = marked + 1; version <= *latest; ++version) {
    const delta::Actions commit = log.ReadCommit(version);
    if (commit.ChangesData() || !commit.metadata.is_null()) {
      return true;
    }
  }
  return false;
}

}  // namespace

Inputs::Inputs(Workspace& workspace, const Step& step) : workspace_(workspace) {
  Add(step);
  if (step.source) {
    files_ += step.source->Fingerprint(workspace.engine());
  }
  definition_ = HashBytes(definition_).Hex();
  files_ = HashBytes(files_).Hex();
}

void Inputs::Add(const Step& step) {
  engine::Engine& engine = workspace_.engine();
  definition_ += step.model.digest;
  has_hidden_input_ = has_hidden_input_ || step.model.facts.has_hidden_input;
  clock_ = clock_ ? clock_ : step.model.facts.clock;
  reads_time_of_day_ |= step.model.facts.reads_time_of_day;
  randomness_ = randomness_ ? randomness_ : step.model.facts.randomness;
  for (const std::string& path : step.model.facts.files) {
    patterns_.push_back(path);
    files_ += storage::Pattern(engine.storage(), engine.warehouse().base_folder(), path)
                  .Fingerprint([](std::string_view /*name*/) { return true; });
  }
  for (engine::TableUse input : step.model.facts.tables) {
    input.name = engine.warehouse().Resolve(input.name);
    const Step* other = workspace_.pipeline().Find(input.name);
    if (other != nullptr && other->is_view()) {
      Add(*other);
    } else if (other != nullptr || engine.warehouse().HasTable(input.name)) {
      // A digest keeps the paths of tables out of the state.
      const std::string name = engine::DisplayName(input.name);
      tables_[engine::IsPathName(input.name) ? HashBytes(name).Hex() : Lower(name)] = input.name;
    } else {
      has_hidden_input_ = true;
    }
  }
}

std::optional<std::string> Inputs::ChangeSince(const Json& marks) const {
  if (has_hidden_input_) {
    return "it reads something whose changes cannot be seen";
  }
  if (!marks.is_object() || marks["files"] != files_) {
    return "its files changed";
  }
  for (const auto& [key, name] : tables_) {
    if (HasChanged(workspace_.engine().warehouse().LogOf(name),
                   marks["tables"].value(key, Json()))) {
      return engine::DisplayName(name) + " changed";
    }
  }
  return std::nullopt;
}

std::optional<int64_t> Inputs::OldestUnreadMillis(const Json& marks) const {
  engine::Warehouse& warehouse = workspace_.engine().warehouse();
  std::optional<int64_t> oldest;
  for (const auto& [key, name] : tables_) {
    const Json mark = marks.is_object() ? marks["tables"].value(key, Json()) : Json();
    if (mark.is_null() || !HasChanged(warehouse.LogOf(name), mark)) {
      continue;
    }
    if (const auto time_ms = delta::TimeOfCommitAfter(*warehouse.Require(name), mark["version"])) {
      oldest = std::min(oldest.value_or(*time_ms), *time_ms);
    }
  }
  return oldest;
}

bool Inputs::SeesTimePass(int64_t then_micros, int64_t now_micros) const {
  const int64_t unit = reads_time_of_day_ ? 1 : kMicrosPerDay;
  return clock_ && FloorDivide(then_micros, unit) != FloorDivide(now_micros, unit);
}

void Inputs::PinAsBefore() const {
  engine::Warehouse& warehouse = workspace_.engine().warehouse();
  for (const auto& [key, name] : tables_) {
    if (workspace_.pipeline().Find(name) == nullptr && !key.ends_with(table::kQuarantineSuffix)) {
      delta::SnapshotPtr& first = workspace_.run_pins[key];
      first = first ? first : warehouse.Require(name);
      warehouse.Pin(first);
    }
  }
}

int64_t Inputs::Bytes() const {
  engine::Warehouse& warehouse = workspace_.engine().warehouse();
  int64_t bytes = 0;
  for (const auto& [key, name] : tables_) {
    if (const delta::SnapshotPtr snapshot = warehouse.Pinned(warehouse.LogOf(name))) {
      for (const delta::FileAction& file : snapshot->files()) {
        bytes += file.size_bytes;
      }
    }
  }
  for (const std::string& path : patterns_) {
    storage::Pattern(workspace_.engine().storage(), warehouse.base_folder(), path)
        .Find([](std::string_view /*name*/) { return true; },
              [&](std::string_view /*path*/, const storage::FileInfo& info) {
                bytes += info.size_bytes;
              });
  }
  return bytes;
}

Json Inputs::Marks() const {
  Json tables = Json::object();
  for (const auto& [key, name] : tables_) {
    const delta::SnapshotPtr snapshot = workspace_.engine().warehouse().Require(name);
    tables[key] = {{"version", snapshot->version()}, {"commit", snapshot->commit_digest()}};
  }
  return {{"files", files_}, {"tables", std::move(tables)}};
}

}  // namespace silt::run
