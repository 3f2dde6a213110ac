#include "run/planning/inputs.h"

#include "base/hash.h"
#include "base/strings.h"
#include "lake/cursor.h"
#include "lake/history.h"
#include "run/planning/through_views.h"
#include "storage/pattern.h"
#include "table/quarantine.h"

namespace silt::run {
namespace {

std::optional<lake::Cursor> CursorIn(const Json& marks, const std::string& key) {
  return lake::Cursor::FromJson(marks.is_object() ? marks["tables"].value(key, Json()) : Json());
}

std::string ThroughResolvedViews(Workspace& workspace, const Step& step,
                                 const std::function<std::string(const Step&)>& part_of) {
  return ThroughViews(workspace.pipeline(), step, part_of, [&](const engine::TableName& name) {
    return workspace.session().warehouse().Resolve(name);
  });
}

}  // namespace

std::string DefinitionWithViews(Workspace& workspace, const Step& step) {
  return ThroughResolvedViews(workspace, step, [](const Step& each) { return each.model.digest; });
}

Inputs::Inputs(Workspace& workspace, const Step& step) : workspace_(workspace) {
  files_ = ThroughResolvedViews(workspace, step, std::bind_front(&Inputs::Add, this));
  if (step.source) {
    files_ += step.source->Fingerprint(workspace.session());
  }
  definition_ = HashBytes(DefinitionWithViews(workspace, step)).Hex();
  files_ = HashBytes(files_).Hex();
}

std::string Inputs::Add(const Step& step) {
  std::string files;
  engine::Session& session = workspace_.session();
  has_hidden_input_ = has_hidden_input_ || step.model.facts.has_hidden_input;
  clock_ = clock_ ? clock_ : step.model.facts.clock;
  reads_time_of_day_ |= step.model.facts.reads_time_of_day;
  randomness_ = randomness_ ? randomness_ : step.model.facts.randomness;
  for (const std::string& path : step.model.facts.files) {
    patterns_.push_back(path);
    files += storage::Pattern(session.storage(), session.warehouse().base_folder(), path)
                 .Fingerprint([](std::string_view /*name*/) { return true; });
  }
  for (engine::TableUse input : step.model.facts.tables) {
    input.name = session.warehouse().Resolve(input.name);
    const Step* other = workspace_.pipeline().Find(input.name);
    if (other != nullptr && other->is_view()) {
      continue;
    }
    if (other != nullptr || session.warehouse().HasTable(input.name)) {
      tables_[engine::StoredName(input.name)] = input.name;
    } else {
      has_hidden_input_ = true;
    }
  }
  return files;
}

bool Inputs::HaveFilesChanged(const Json& marks) const {
  return !marks.is_object() || marks["files"] != files_;
}

std::optional<std::string> Inputs::ChangeSince(const Json& marks) const {
  if (has_hidden_input_) {
    return "it reads something whose changes cannot be seen";
  }
  if (HaveFilesChanged(marks)) {
    return "its files changed";
  }
  for (const auto& [key, name] : tables_) {
    const auto cursor = CursorIn(marks, key);
    if (!cursor || cursor->HasChangesAfter(*workspace_.session().warehouse().TableNamed(name))) {
      return engine::DisplayName(name) + " changed";
    }
  }
  return std::nullopt;
}

std::optional<int64_t> Inputs::OldestUnreadMillis(const Json& marks) const {
  engine::Warehouse& warehouse = workspace_.session().warehouse();
  std::optional<int64_t> oldest;
  for (const auto& [key, name] : tables_) {
    const auto cursor = CursorIn(marks, key);
    if (!cursor || !cursor->HasChangesAfter(*warehouse.TableNamed(name))) {
      continue;
    }
    if (const auto time_ms = lake::TimeOfCommitAfter(*warehouse.Require(name), cursor->version)) {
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
  for (const auto& [key, name] : tables_) {
    if (workspace_.pipeline().Find(name) == nullptr && !key.ends_with(table::kQuarantineSuffix)) {
      workspace_.PinForRun(name);
    }
  }
}

int64_t Inputs::Bytes() const {
  engine::Warehouse& warehouse = workspace_.session().warehouse();
  int64_t bytes = 0;
  for (const auto& [key, name] : tables_) {
    if (const lake::SnapshotPtr snapshot = warehouse.Pinned(warehouse.TableNamed(name))) {
      for (const schema::DataFile& file : snapshot->files()) {
        bytes += file.size_bytes;
      }
    }
  }
  for (const std::string& path : patterns_) {
    storage::Pattern(workspace_.session().storage(), warehouse.base_folder(), path)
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
    tables[key] = lake::Cursor::At(*workspace_.session().warehouse().Require(name)).ToJson();
  }
  return {{"files", files_}, {"tables", std::move(tables)}};
}

}  // namespace silt::run
