#include "run/quiet_marks.h"

#include "base/hash.h"
#include "base/strings.h"
#include "base/version.h"
#include "storage/path.h"
#include "storage/pattern.h"

namespace silt::run {
namespace {

std::string TableKey(const engine::TableName& table) {
  const std::string name = engine::DisplayName(table);
  return engine::IsPathName(table) ? HashBytes(name).Hex() : Lower(name);
}

// Its version and stamp, if it is not older than `known`.
Json NewestCommit(storage::Storage& storage, const std::string& root, int64_t known) {
  Json newest;
  const auto wants = [&](std::string_view name, bool is_folder) {
    const int64_t version = delta::VersionOf(name).value_or(-1);
    return !is_folder && version >= known && name == delta::CommitName(version);
  };
  const auto visit = [&](std::string_view name, const storage::FileInfo& info) {
    newest = std::max(newest, Json::array({delta::VersionOf(name).value_or(0), info.stamp}));
  };
  storage.Walk(storage::JoinPath(root, delta::kLogFolder),
               {.wants = wants, .visit = visit, .from = delta::VersionPrefix(known)});
  return newest;
}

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

}  // namespace

struct QuietMarks::Survey {
  std::string text;
  std::set<engine::TableName> tables;
  bool follows_clock = false;
};

QuietMarks::QuietMarks(Workspace& workspace)
    : workspace_(workspace),
      is_used_(storage::IsUrl(workspace.engine().warehouse().root())),
      path_(storage::JoinPath(workspace.engine().warehouse().root(), "_silt/quiet.json")) {}

void QuietMarks::BeginRun() {
  heads_.clear();
  has_worked_ = false;
}

const Json& QuietMarks::Head(const engine::TableName& table) {
  const std::string key = TableKey(table);
  if (const auto found = heads_.find(key); found != heads_.end()) {
    return found->second;
  }
  engine::Warehouse& warehouse = workspace_.engine().warehouse();
  storage::Storage& storage = workspace_.engine().storage();
  Json& tables = note_["tables"];
  Json head;
  if (tables.contains(key)) {
    const std::string root =
        engine::IsPathName(table)
            ? warehouse.LogOf(table).root()
            : storage::JoinPath(warehouse.root(), tables[key]["folder"].get<std::string>());
    head = NewestCommit(storage, root, tables[key]["version"]);
  }
  if (head.is_null()) {
    const delta::Log log = warehouse.LogOf(table);
    head = NewestCommit(storage, log.root(), log.ReadHint().value("version", int64_t{0}));
    tables[key]["folder"] =
        engine::IsPathName(table) ? "" : storage::Relative(warehouse.root(), log.root());
  }
  if (head.is_null()) {
    tables.erase(key);
  } else {
    tables[key]["version"] = head[0];
  }
  return heads_[key] = head;
}

// Returns false if the query reads something whose changes a listing does not show.
bool QuietMarks::AddQuery(const Step& step, Survey& survey) const {
  engine::Engine& engine = workspace_.engine();
  const engine::QueryFacts& facts = step.model.facts;
  survey.text += step.model.digest;
  if (facts.has_hidden_input || (survey.follows_clock && facts.reads_time_of_day)) {
    return false;
  }
  if (survey.follows_clock && facts.clock) {
    survey.text += std::to_string(FloorDivide(workspace_.NowMicros(), kMicrosPerDay));
  }
  for (const std::string& path : facts.files) {
    survey.text += storage::Pattern(engine.storage(), engine.warehouse().base_folder(), path)
                       .Fingerprint([](std::string_view /*name*/) { return true; });
  }
  return std::ranges::all_of(facts.tables, [&](const engine::TableUse& input) {
    survey.tables.insert(input.name);
    const Step* view = workspace_.pipeline().Find(input.name);
    return view == nullptr || !view->is_view() || AddQuery(*view, survey);
  });
}

// A digest of all that decides whether the model has work, besides its own table.
std::optional<std::string> QuietMarks::Look(const Step& step) {
  const kinds::Traits traits = step.kind->traits();
  const auto source = step.source
                          ? step.source->Signature(workspace_.engine(), workspace_.NowMicros())
                          : std::optional<std::string>("");
  Survey survey{.follows_clock = traits.mirrors_query};
  if (!source || !AddQuery(step, survey)) {
    return std::nullopt;
  }
  survey.text +=
      *source + step.model.header.NormalForm() + ToText(ClockPhase(step, workspace_.NowMicros()));
  for (const project::Piece& statement : step.model.statements) {
    survey.text += statement.text;
  }
  // An interval may wait for one far upstream.
  if (std::set<engine::TableName> ancestors; step.uses_intervals()) {
    AddAncestors(workspace_.pipeline(), step, ancestors);
    for (const engine::TableName& name : ancestors) {
      survey.text += workspace_.pipeline().Find(name)->model.header.NormalForm();
    }
    survey.tables.merge(ancestors);
  }
  for (const auto& input : step.source ? step.source->inputs() : std::vector<engine::TableUse>()) {
    survey.tables.insert(input.name);
  }
  for (const engine::TableName& table : survey.tables) {
    const Step* model = workspace_.pipeline().Find(table);
    if (model != nullptr && model->is_view()) {
      continue;
    }
    if ((!engine::IsPathName(table) && engine::NameFault(table)) || Head(table).is_null()) {
      return std::nullopt;
    }
    survey.text += ToText(Head(table));
  }
  return HashBytes(survey.text).Hex();
}

bool QuietMarks::IsQuiet(const Step& step, const Orders& orders, ModelResult& result) {
  seen_.reset();
  if (!is_used_) {
    return false;
  }
  if (note_.is_null()) {
    stored_ = note_ = ReadMarks(workspace_.engine().storage(), path_);
  }
  const std::string key = TableKey(step.model.name);
  if (orders.role == Orders::Role::kRun && !orders.window && !orders.rebuild_reason) {
    seen_ = Look(step);
  }
  own_head_ = seen_ && !step.is_view() ? Head(step.model.name) : Json();
  const Json mark = note_["models"].value(key, Json::object());
  if (seen_ && mark.value("seen", "") == *seen_ && mark["head"] == own_head_) {
    result.version =
        own_head_.is_null() ? std::nullopt : std::optional(own_head_[0].get<int64_t>());
    result.progress = mark["progress"];
    result.reason = mark["reason"];
    return true;
  }
  note_["models"].erase(key);
  // The statements after its query may write to any table.
  input_heads_ = heads_;
  std::erase_if(heads_, [&](const auto& head) {
    return !step.model.statements.empty() || head.first.starts_with(key);
  });
  return false;
}

void QuietMarks::Record(const Step& step, const ModelResult& result) {
  has_worked_ = has_worked_ || result.has_committed;
  const bool may_expire = result.waiting() > 0 && step.model.max_wait_ms;
  if (!seen_ || result.has_more || may_expire || (!step.is_view() && !result.version)) {
    return;
  }
  // The model may have read a table as an earlier one of this run saw it.
  for (const auto& [key, snapshot] : workspace_.run_pins) {
    const auto head = input_heads_.find(key);
    if (head != input_heads_.end() && head->second[0] != snapshot->version()) {
      return;
    }
  }
  if (result.has_committed) {
    engine::Warehouse& warehouse = workspace_.engine().warehouse();
    own_head_ = Head(step.model.name);
    const delta::SnapshotPtr written = warehouse.Pinned(warehouse.LogOf(step.model.name));
    if (!written || own_head_[0] != written->version()) {
      return;
    }
  }
  const char* done = step.uses_intervals() ? "no interval is due"
                     : step.source         ? "nothing new"
                                           : "no input changed";
  const bool was_idle = !result.has_committed && result.status == Status::kUnchanged;
  note_["models"][TableKey(step.model.name)] = {{"seen", *seen_},
                                                {"head", own_head_},
                                                {"progress", result.progress},
                                                {"reason", was_idle ? result.reason : done}};
}

bool QuietMarks::EndRun() {
  if (note_.is_null()) {
    return !is_used_;
  }
  const bool tidies = has_worked_ || note_["tidied_at"] < NowMillis() - kMillisPerDay;
  if (tidies) {
    note_["tidied_at"] = NowMillis();
  }
  if (note_ != stored_) {
    const std::string checksum = HashBytes(kVersion + ToText(note_)).Hex();
    workspace_.engine().storage().Replace(path_,
                                          ToText({{"marks", note_}, {"checksum", checksum}}));
    stored_ = note_;
  }
  return tidies;
}

}  // namespace silt::run
