#include "run/executing/after_commit.h"

#include "base/hash.h"
#include "iceberg/format.h"
#include "lake/properties.h"
#include "run/notes.h"
#include "run/planning/intervals.h"
#include "statements/executor.h"
#include "table/drop_vectors.h"
#include "table/publication.h"

namespace silt::run {

void RunStatements(Workspace& workspace, const Step& step, const project::Bindings& bindings) {
  // They may reach outside, so a branch leaves them to the run that follows its promotion.
  if (step.model.statements.empty() || workspace.branch() != nullptr) {
    return;
  }
  workspace.ForgetRunPins();
  statements::Executor executor(workspace.session());
  for (const project::Piece& piece : step.model.statements) {
    try {
      // An @IF may have left nothing of it.
      const std::string sql = project::ExpandBatchMacros(piece.text, bindings);
      for (const std::string_view statement : engine::SplitStatements(sql)) {
        if (const statements::Outcome outcome = executor.Execute(statement); outcome.query) {
          workspace.session().Execute(*outcome.query);
        }
      }
    } catch (const Error& error) {
      throw PlacedError(
          "{}: {}\nThe model's rows are committed. The statements after its query run again with "
          "the next run.",
          piece.place.ToString(), error.what());
    }
  }
}

int64_t VersionAfterStatements(Workspace& workspace, const Step& step,
                               const table::Progress& progress) {
  const Json noted = step.model.statements.empty()
                         ? Json()
                         : Note(workspace, step.model.name, "statements").Read();
  return noted.is_array() && noted.size() == 3 && noted[0] == progress.id ? noted[2].get<int64_t>()
                                                                          : -1;
}

void RunOwedStatements(Workspace& workspace, const Step& step, const table::Progress& progress) {
  if (step.model.statements.empty() || progress.id == 0) {
    return;
  }
  const Note note(workspace, step.model.name, "statements");
  const ScheduleState state = ScheduleState::FromJson(progress.schedule);
  std::string text;
  for (const project::Piece& piece : step.model.statements) {
    text += piece.text;
  }
  Json done = {progress.id, HashBytes(text).Hex()};
  const Json noted = note.Read();
  if ((noted.size() >= 2 && noted.is_array() && noted[0] == done[0] && noted[1] == done[1]) ||
      (step.uses_intervals() && state.last.empty())) {
    return;
  }
  project::Bindings bindings = step.model.Bind(state.ran_micros.value_or(workspace.NowMicros()));
  bindings.is_incremental = progress.batch() > 1 && !step.kind->traits().replaces_table();
  if (step.uses_intervals()) {
    // They are owed for several batches once a rebuild has been published.
    const int64_t batch_size = step.batch_size().value_or(INT64_MAX);
    for (TimeRange rest : state.last.ranges()) {
      while (!rest.empty()) {
        const int64_t end =
            step.model.schedule.Step(rest.start_micros, batch_size, rest.end_micros);
        bindings.interval = TimeRange{std::exchange(rest.start_micros, end), end};
        RunStatements(workspace, step, bindings);
      }
    }
  } else {
    RunStatements(workspace, step, bindings);
  }
  const lake::TablePtr table = workspace.session().warehouse().TableNamed(step.model.name);
  done.push_back(table->LatestVersion().value_or(-1));
  note.Write(done);
  workspace.session().warehouse().Refresh();
}

std::function<void(const lake::Snapshot& committed)> CarryStatementsOver(Workspace& workspace,
                                                                         const Step& step,
                                                                         int64_t progress_id) {
  const Note note(workspace, step.model.name, "statements");
  const Json noted = step.model.statements.empty() ? Json() : note.Read();
  if (!noted.is_array() || noted.size() != 3 || noted[0] != progress_id) {
    return [](const lake::Snapshot& /*committed*/) {};
  }
  const bool was_changed = table::WasChangedByOthers(
      workspace.session().warehouse().TableNamed(step.model.name), noted[2]);
  return [=](const lake::Snapshot& committed) {
    note.Write({table::ProgressId(committed), noted[1],
                was_changed ? noted[2] : Json(committed.version())});
  };
}

void SettleDeletionVectors(Workspace& workspace, const Step& step) {
  const lake::Properties& properties = step.model.properties;
  if (properties.contains(lake::property::kDeletionVectors)
          ? lake::Flag({.configuration = properties}, lake::property::kDeletionVectors)
          : workspace.config().deletion_vectors) {
    return;
  }
  engine::Session& session = workspace.session();
  const lake::TablePtr table = session.warehouse().TableNamed(step.model.name);
  // A run with nothing to do is not to load the table.
  const Note note(workspace, step.model.name, "vectors");
  if (const auto version = table->LatestVersion();
      !version || note.Read() == table->CommitDigest(*version)) {
    return;
  }
  session.warehouse().Refresh();
  if (const lake::SnapshotPtr latest = session.warehouse().Pinned(table);
      latest && table->Begin(latest)->allows_upkeep()) {
    table::DropDeletionVectors(session, table);
    note.Write(session.warehouse().Pinned(table)->commit_digest());
  }
}

void SettlePublication(Workspace& workspace, const Step& step) {
  engine::Session& session = workspace.session();
  const lake::TablePtr table = session.warehouse().TableNamed(step.model.name);
  const auto setting = step.model.properties.find(lake::property::kIceberg);
  const bool is_set = setting != step.model.properties.end();
  const auto wanted = lake::IcebergVersion({.configuration = step.model.properties});
  const bool was_iceberg = lake::HasIcebergMetadata(*table);
  if (!wanted && !was_iceberg && !workspace.registrar().has_catalogs()) {
    return;
  }
  // A run with nothing to do is not to load the table.
  const auto version = table->LatestVersion();
  if (!version) {
    return;
  }
  const auto published = lake::IcebergVersionPublished(*table, *version);
  if ((is_set ? published == wanted : true) && published.has_value() == was_iceberg &&
      workspace.registrar().IsRegistered(*table, *version)) {
    return;
  }
  session.warehouse().Refresh();
  if (is_set && lake::IcebergVersion(session.warehouse().Pinned(table)->metadata()) != wanted) {
    table::Change change(session, table);
    lake::Metadata metadata = change.metadata();
    metadata.configuration[setting->first] = setting->second;
    change.SetMetadata(std::move(metadata));
    change.Commit(
        {"SET TBLPROPERTIES", {{"properties", ToText({{setting->first, setting->second}})}}});
  }
  table::Publish(session, session.warehouse().Pinned(table), was_iceberg);
}

}  // namespace silt::run
