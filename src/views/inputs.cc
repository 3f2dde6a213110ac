#include "views/inputs.h"

#include "base/hash.h"
#include "base/strings.h"
#include "lake/cursor.h"
#include "lake/history.h"

namespace silt::views {
namespace {

// Of what makes a column the same one.
std::string Identity(const schema::Schema& schema, const std::vector<std::string>& names) {
  schema::Schema used;
  for (const std::string& name : names) {
    if (const schema::Field* field = schema::FindField(schema, name)) {
      used.push_back({Lower(name),
                      field->type,
                      true,
                      {{"as", field->metadata.value(schema::kPhysicalNameKey, name)}}});
    }
  }
  return HashBytes(ToText(schema::SchemaToJson(used))).Hex();
}

}  // namespace

Inputs::Inputs(engine::Session& session, const Plan& plan) {
  for (const Node* node : plan.order) {
    if (node->kind != Node::Kind::kScan) {
      continue;
    }
    const lake::SnapshotPtr latest = session.warehouse().Require(node->table);
    const engine::ScanSpec none = engine::ScanSpec::LayoutOf(*latest);
    Table& input = tables_
                       .try_emplace(engine::StoredName(node->table),
                                    Table{.name = engine::DisplayName(node->table),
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
    marks[key] = lake::Cursor::At(*input.latest).ToJson();
    marks[key]["columns"] = Identity(input.latest->schema(), input.used_columns);
  }
  return marks;
}

void Inputs::FollowTable(Table& input, const Json& mark) {
  const lake::Cursor cursor = lake::Cursor::FromJson(mark).value();
  input.old_version = cursor.version;
  if (!cursor.IsInHistoryOf(*input.latest)) {
    throw CannotContinue("{} was dropped and made again, or no longer has the version last read",
                         input.name);
  }
  if (input.old_version > input.latest->version()) {
    throw lake::ConflictError("another run has read a later version of {}", input.name);
  }
  if (cursor.definition_digest != input.latest->definition_digest()) {
    throw CannotContinue("the columns of {} were changed", input.name);
  }
  const std::string latest = Identity(input.latest->schema(), input.used_columns);
  const auto expect_latest = [&](const std::string& identity) {
    if (identity != latest) {
      throw CannotContinue("columns of {} were replaced", input.name);
    }
  };
  expect_latest(mark.value("columns", latest));
  input.changes =
      table::ChangedFiles(*input.latest, input.old_version + 1, [&](const lake::Metadata& between) {
        expect_latest(Identity(between.schema, input.used_columns));
      });
}

void Inputs::Follow(const Json& marks) {
  for (auto& [key, input] : tables_) {
    try {
      FollowTable(input, marks.at(key));
    } catch (const lake::HistoryGoneError& error) {
      throw CannotContinue("the history of {} is gone: {}", input.name, error.what());
    }
  }
}

engine::ScanSpec Inputs::Rows(const Node& scan, When when) {
  Table& input = tables_.at(engine::StoredName(scan.table));
  if (when == When::kNew || input.changes.empty()) {
    return engine::ScanSpec::Of(input.latest);
  }
  if (!input.old) {
    try {
      // VACUUM does not keep the files that a compaction has replaced since.
      input.old = input.latest->table()->At(
          lake::LastVersionWithSameRows(*input.latest, input.old_version));
    } catch (const lake::HistoryGoneError& error) {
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
