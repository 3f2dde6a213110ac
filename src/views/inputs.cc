#include "views/inputs.h"

#include "base/hash.h"
#include "base/strings.h"

namespace silt::views {
namespace {

// Of what makes a column the same one.
std::string Identity(const delta::Schema& schema, const std::vector<std::string>& names) {
  delta::Schema used;
  for (const std::string& name : names) {
    if (const delta::Field* field = delta::FindField(schema, name)) {
      used.push_back({Lower(name),
                      field->type,
                      true,
                      {{"as", field->metadata.value("delta.columnMapping.physicalName", name)}}});
    }
  }
  return HashBytes(ToText(delta::SchemaToJson(used))).Hex();
}

}  // namespace

// A digest keeps the paths of tables out of the state.
std::string Inputs::KeyOf(const Node& scan) {
  const std::string name = engine::DisplayName(scan.table);
  return engine::IsPathName(scan.table) ? HashBytes(name).Hex() : Lower(name);
}

Inputs::Inputs(engine::Engine& engine, const Plan& plan) {
  for (const Node* node : plan.order) {
    if (node->kind != Node::Kind::kScan) {
      continue;
    }
    const delta::SnapshotPtr latest = engine.warehouse().Require(node->table);
    const engine::ScanSpec none = engine::ScanSpec::LayoutOf(*latest);
    Table& input = tables_
                       .try_emplace(KeyOf(*node), Table{.name = engine::DisplayName(node->table),
                                                        .latest = latest,
                                                        .changes = {none, none}})
                       .first->second;
    for (const ColumnId column : node->outputs) {
      input.used_columns.push_back(node->fields.at(column));
    }
  }
}

Json Inputs::Marks() const {
  Json marks = Json::object();
  for (const auto& [key, input] : tables_) {
    marks[key] = {{"table_id", input.latest->metadata().id},
                  {"version", input.latest->version()},
                  {"commit", input.latest->commit_digest()},
                  {"columns", Identity(input.latest->schema(), input.used_columns)}};
  }
  return marks;
}

void Inputs::FollowTable(Table& input, const Json& mark) {
  const delta::Log& log = input.latest->log();
  input.old_version = mark.at("version");
  const std::string commit = log.CommitDigest(input.old_version);
  if (mark.at("table_id") != input.latest->metadata().id ||
      (commit.empty() ? input.old_version > input.latest->version()
                      : mark.at("commit") != commit)) {
    throw CannotContinue("{} was dropped and made again", input.name);
  }
  if (input.old_version > input.latest->version()) {
    throw delta::ConflictError("another run has read a later version of {}", input.name);
  }
  const std::string latest = Identity(input.latest->schema(), input.used_columns);
  const auto expect_latest = [&](const std::string& identity) {
    if (identity != latest) {
      throw CannotContinue("columns of {} were replaced", input.name);
    }
  };
  expect_latest(mark.value("columns", latest));
  input.changes = table::ChangedFiles(*input.latest, input.old_version + 1,
                                      [&](const delta::Metadata& between) {
                                        expect_latest(Identity(between.schema, input.used_columns));
                                      });
}

void Inputs::Follow(const Json& marks) {
  for (auto& [key, input] : tables_) {
    try {
      FollowTable(input, marks.at(key));
    } catch (const delta::HistoryGoneError& error) {
      throw CannotContinue("the history of {} is gone: {}", input.name, error.what());
    }
  }
}

engine::ScanSpec Inputs::Rows(const Node& scan, When when) {
  Table& input = tables_.at(KeyOf(scan));
  if (when == When::kNew || input.changes.empty()) {
    return engine::ScanSpec::Of(input.latest);
  }
  if (!input.old) {
    try {
      input.old = input.latest->log().At(input.old_version);
    } catch (const delta::HistoryGoneError& error) {
      throw CannotContinue("the history of {} is gone: {}", input.name, error.what());
    }
  }
  return engine::ScanSpec::Of(input.old);
}

std::optional<int64_t> VersionRead(const Json& marks, const std::string& table_id) {
  std::optional<int64_t> oldest;
  for (const Json& mark : marks.is_object() ? marks.value("inputs", Json()) : Json()) {
    if (mark.at("table_id") == table_id) {
      oldest = std::min(oldest.value_or(INT64_MAX), mark.at("version").get<int64_t>());
    }
  }
  return oldest;
}

}  // namespace silt::views
