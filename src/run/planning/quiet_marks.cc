#include "run/planning/quiet_marks.h"

#include "base/hash.h"
#include "base/strings.h"
#include "base/version.h"
#include "run/planning/through_views.h"
#include "storage/path.h"
#include "storage/pattern.h"

namespace silt::run {
namespace {

// Changes whenever the passing of time may have made the model due.
Json ClockPhase(const Step& step, int64_t now_micros) {
  const project::Schedule& schedule = step.model.schedule;
  return {schedule.cron ? schedule.cron->LastTick(now_micros, schedule.zone) : 0,
          step.uses_intervals() ? schedule.Floor(now_micros) : 0,
          now_micros < schedule.start_micros};
}

void AddAncestors(const Pipeline& pipeline, const Step& step, std::set<engine::TableName>& tables) {
  for (const engine::TableUse& input : step.Inputs()) {
    const Step* parent = pipeline.Find(input.name);
    if (parent != nullptr && tables.insert(parent->model.name).second) {
      AddAncestors(pipeline, *parent, tables);
    }
  }
}

Json ReadMarks(storage::Storage& storage, const std::string& path) {
  Json note = Json::parse(storage.ReadIfPresent(path).value_or(""), nullptr, false);
  if (note.is_object() && note.contains("marks") &&
      note["checksum"] == HashBytes(kVersion + ToText(note["marks"])).Hex()) {
    return note["marks"];
  }
  return {{"tables", Json::object()}, {"models", Json::object()}, {"tidied_at", 0}};
}

struct Survey {
  std::string text;
  std::set<engine::TableName> tables;
  bool follows_clock = false;
};

// Returns false if the query reads something whose changes a listing does not show.
bool AddOwnQuery(Workspace& workspace, const Step& step, Survey& survey) {
  engine::Session& session = workspace.session();
  const engine::QueryFacts& facts = step.model.facts;
  survey.text += step.model.digest;
  if (facts.has_hidden_input || (survey.follows_clock && facts.reads_time_of_day)) {
    return false;
  }
  if (survey.follows_clock && facts.clock) {
    survey.text += std::to_string(FloorDivide(workspace.NowMicros(), kMicrosPerDay));
  }
  for (const std::string& path : facts.files) {
    survey.text += storage::Pattern(session.storage(), session.warehouse().base_folder(), path)
                       .Fingerprint([](std::string_view /*name*/) { return true; });
  }
  for (const engine::TableUse& input : facts.tables) {
    survey.tables.insert(input.name);
  }
  return true;
}

// The same with the views that it reads.
bool AddQuery(Workspace& workspace, const Step& step, Survey& survey) {
  bool is_seen = true;
  ThroughViews(workspace.pipeline(), step, [&](const Step& each) {
    is_seen = is_seen && AddOwnQuery(workspace, each, survey);
    return "";
  });
  return is_seen;
}

}  // namespace

QuietMarks::QuietMarks(Workspace& workspace)
    : storage_(workspace.session().storage()),
      is_used_(storage::IsUrl(workspace.session().warehouse().root()) &&
               workspace.branch() == nullptr),
      path_(storage::JoinPath(workspace.session().warehouse().root(), "_silt/quiet.json")) {}

void QuietMarks::BeginRun() {
  const std::scoped_lock lock(mutex_);
  heads_.clear();
  has_worked_ = false;
}

Json QuietMarks::Head(Workspace& workspace, const engine::TableName& name) {
  const std::string key = engine::StoredName(name);
  std::unique_lock lock(mutex_);
  if (const auto found = heads_.find(key); found != heads_.end()) {
    return found->second;
  }
  const Json known = note_["tables"].value(key, Json());
  lock.unlock();

  const engine::Warehouse& warehouse = workspace.session().warehouse();
  lake::TablePtr table;
  std::optional<lake::Head> head;
  if (!known.is_null()) {
    // The folder is noted, since finding it by the name takes a request.
    table = known.value("folder", "").empty()
                ? warehouse.TableNamed(name)
                : warehouse.TableAt(
                      storage::JoinPath(warehouse.root(), known["folder"].get<std::string>()));
    head = table->FindHead(known["version"].get<int64_t>());
  }
  if (!head) {
    table = warehouse.TableNamed(name);
    head = table->FindHead(std::nullopt);
  }

  lock.lock();
  if (!head) {
    note_["tables"].erase(key);
    return heads_[key] = Json();
  }
  // Another system's catalog may point elsewhere next time.
  const std::string folder = storage::Relative(warehouse.root(), table->root());
  const bool is_own = table->can_share_files() && EqualsIgnoreCase(folder, Join(name, "/"));
  note_["tables"][key] = {{"folder", is_own ? folder : ""}, {"version", head->version}};
  return heads_[key] = Json::array({head->version, head->stamp});
}

// A digest of all that decides whether the model has work, besides its own table.
std::optional<std::string> QuietMarks::DigestInputs(Workspace& workspace, const Step& step,
                                                    Sighting& sighting) {
  const project::KindTraits traits = step.kind->traits();
  const auto source = step.source
                          ? step.source->Signature(workspace.session(), workspace.NowMicros())
                          : std::optional<std::string>("");
  Survey survey{.follows_clock = traits.mirrors_query()};
  if (!source || !AddQuery(workspace, step, survey)) {
    return std::nullopt;
  }
  survey.text +=
      *source + step.model.header.NormalForm() + ToText(ClockPhase(step, workspace.NowMicros()));
  survey.text += workspace.registrar().Digest();
  survey.text += workspace.config().deletion_vectors ? "" : "without deletion vectors";
  survey.text += ToText(step.model.properties);
  for (const project::Piece& statement : step.model.statements) {
    survey.text += statement.text;
  }
  // An interval may wait for one far upstream.
  if (std::set<engine::TableName> ancestors; step.uses_intervals()) {
    AddAncestors(workspace.pipeline(), step, ancestors);
    for (const engine::TableName& name : ancestors) {
      survey.text += workspace.pipeline().Find(name)->model.header.NormalForm();
    }
    survey.tables.merge(ancestors);
  }
  for (const auto& input : step.source ? step.source->inputs() : std::vector<engine::TableUse>()) {
    survey.tables.insert(input.name);
  }
  for (const engine::TableName& name : survey.tables) {
    const Step* model = workspace.pipeline().Find(name);
    if (model != nullptr && model->is_view()) {
      continue;
    }
    const bool is_name = engine::IsPathName(name) || !engine::NameFault(name);
    const Json head = is_name ? Head(workspace, name) : Json();
    if (head.is_null()) {
      return std::nullopt;
    }
    sighting.input_heads[engine::StoredName(name)] = head;
    survey.text += ToText(head);
  }
  return HashBytes(survey.text).Hex();
}

QuietMarks::Sighting QuietMarks::Look(Workspace& workspace, const Step& step,
                                      const RunOptions& options, ModelResult& result) {
  Sighting sighting;
  if (!is_used_) {
    return sighting;
  }
  if (const std::scoped_lock lock(mutex_); note_.is_null()) {
    stored_ = note_ = ReadMarks(storage_, path_);
  }
  if (options.role == RunOptions::Role::kRun && !options.window && !options.rebuild_reason &&
      !options.is_catching_up) {
    sighting.inputs_digest = DigestInputs(workspace, step, sighting);
  }
  if (sighting.inputs_digest && !step.is_view()) {
    sighting.own_head = Head(workspace, step.model.name);
  }

  const std::scoped_lock lock(mutex_);
  const std::string key = engine::StoredName(step.model.name);
  const Json mark = note_["models"].value(key, Json::object());
  sighting.is_quiet = sighting.inputs_digest && mark.value("seen", "") == *sighting.inputs_digest &&
                      mark["head"] == sighting.own_head;
  if (sighting.is_quiet) {
    result.version = sighting.own_head.is_null()
                         ? std::nullopt
                         : std::optional(sighting.own_head[0].get<int64_t>());
    result.progress = mark["progress"];
    result.reason = mark["reason"];
    return sighting;
  }
  note_["models"].erase(key);
  ForgetHeads(step);
  // A staged rebuild leaves the table as it looks, and must not pass for done if it is killed.
  if (options.rebuild_reason && stored_["models"].contains(key)) {
    Store();
  }
  return sighting;
}

// The statements after a model's query may write to any table.
void QuietMarks::ForgetHeads(const Step& step) {
  const std::string key = engine::StoredName(step.model.name);
  std::erase_if(heads_, [&](const auto& head) {
    return !step.model.statements.empty() || head.first.starts_with(key);
  });
}

void QuietMarks::Record(Workspace& workspace, const Step& step, Sighting sighting,
                        const ModelResult& result) {
  std::unique_lock lock(mutex_);
  has_worked_ = has_worked_ || result.has_committed();
  ForgetHeads(step);
  lock.unlock();
  const bool may_expire = result.waiting() > 0 && step.model.max_wait_ms;
  if (!sighting.inputs_digest || result.has_more || may_expire ||
      (!step.is_view() && !result.version)) {
    return;
  }
  // The model may have read a table as an earlier one of this run saw it.
  for (const auto& [key, version] : workspace.versions_pinned()) {
    const auto head = sighting.input_heads.find(key);
    if (head != sighting.input_heads.end() && head->second[0] != version) {
      return;
    }
  }
  if (result.has_committed()) {
    engine::Warehouse& warehouse = workspace.session().warehouse();
    sighting.own_head = Head(workspace, step.model.name);
    const lake::SnapshotPtr written = warehouse.Pinned(warehouse.TableNamed(step.model.name));
    if (!written || sighting.own_head[0] != written->version()) {
      return;
    }
  }
  const char* done = step.uses_intervals() ? "no interval is due"
                     : step.source         ? "nothing new"
                                           : "no input changed";
  const bool was_idle = !result.has_committed() && result.status == Status::kUnchanged;
  lock.lock();
  note_["models"][engine::StoredName(step.model.name)] = {
      {"seen", *sighting.inputs_digest},
      {"head", sighting.own_head},
      {"progress", result.progress},
      {"reason", was_idle ? result.reason : done}};
}

void QuietMarks::Store() {
  const std::string checksum = HashBytes(kVersion + ToText(note_)).Hex();
  storage_.Replace(path_, ToText({{"marks", note_}, {"checksum", checksum}}));
  stored_ = note_;
}

bool QuietMarks::EndRun() {
  const std::scoped_lock lock(mutex_);
  if (note_.is_null()) {
    return !is_used_;
  }
  const bool tidies = has_worked_ || note_["tidied_at"] < NowMillis() - kMillisPerDay;
  if (tidies) {
    note_["tidied_at"] = NowMillis();
  }
  if (note_ != stored_) {
    Store();
  }
  return tidies;
}

}  // namespace silt::run
