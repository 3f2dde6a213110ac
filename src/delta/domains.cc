#include "delta/domains.h"

#include <unordered_set>

#include "base/error.h"
#include "base/ids.h"
#include "base/strings.h"
#include "lake/properties.h"
#include "schema/statistics.h"

namespace silt::delta {

std::vector<std::vector<std::string>> ClusteringColumnsIn(const DomainMetadata& domain,
                                                          const schema::Schema& schema,
                                                          schema::ColumnMapping mapping) {
  std::vector<std::vector<std::string>> columns;
  for (const Json& column :
       Json::parse(domain.configuration).value("clusteringColumns", Json::array())) {
    const Json stored = column.is_string() ? Json::array({column}) : column;
    std::vector<std::string> path;
    const schema::Schema* fields = &schema;
    for (const std::string name : stored) {
      const auto field = std::ranges::find_if(*fields, [&](const schema::Field& each) {
        return EqualsIgnoreCase(schema::PhysicalName(each, mapping), name);
      });
      if (field == fields->end()) {
        break;
      }
      path.push_back(field->name);
      fields = &field->type.children;
    }
    // A writer that did not know of clustering may have dropped the column.
    if (path.size() == stored.size()) {
      columns.push_back(std::move(path));
    }
  }
  return columns;
}

DomainMetadata ClusteringDomainOf(const lake::Metadata& metadata, schema::ColumnMapping mapping) {
  constexpr size_t kMostColumns = 4;
  if (!metadata.partition_columns.empty() || metadata.clustering_columns.size() > kMostColumns) {
    throw Error("a clustered table has no partitions, and at most {} clustering columns",
                kMostColumns);
  }
  Json columns = Json::array();
  for (const std::vector<std::string>& path : metadata.clustering_columns) {
    Json stored = Json::array();
    schema::DataType type = schema::DataType::Struct(metadata.schema);
    for (const std::string& name : path) {
      const schema::Field* field =
          type.id == schema::TypeId::kStruct ? schema::FindField(type.children, name) : nullptr;
      if (field == nullptr) {
        throw Error(
            "the table is clustered by {}, and would have no such column. Choose others with "
            "ALTER TABLE ... CLUSTER BY.",
            Join(path, "."));
      }
      stored.push_back(schema::PhysicalName(*field, mapping));
      type = schema::DataType(field->type);
    }
    if (!type.IsNumber() && !type.IsTimestamp() && type.id != schema::TypeId::kDate &&
        type.id != schema::TypeId::kString) {
      throw Error("cannot cluster by {}: only numbers, text, dates and timestamps have statistics",
                  Join(path, "."));
    }
    columns.push_back(std::move(stored));
  }
  return {kClusteringDomain,
          ToText({{"clusteringColumns", columns}, {"domainName", kClusteringDomain}})};
}

int64_t HighestRowId(const DomainMetadata* domain) {
  return domain == nullptr
             ? -1
             : Json::parse(domain->configuration).at("rowIdHighWaterMark").get<int64_t>();
}

DomainMetadata RowTrackingDomainOf(int64_t highest_row_id) {
  return {kRowTrackingDomain, ToText({{"rowIdHighWaterMark", highest_row_id}})};
}

void NameRowTrackingColumns(lake::Metadata& metadata) {
  if (!lake::Flag(metadata, lake::property::kRowTracking)) {
    return;
  }
  if (lake::Flag(metadata, lake::property::kRowTrackingSuspended)) {
    throw Error("row tracking cannot be both enabled and suspended. Unset {}.",
                lake::property::kRowTrackingSuspended);
  }
  metadata.configuration.try_emplace(lake::property::kRowIdColumn, "_row-id-col-" + NewId());
  metadata.configuration.try_emplace(lake::property::kRowVersionColumn,
                                     "_row-commit-version-col-" + NewId());
}

void AssignRowIds(Actions& actions, int64_t version, bool is_restore, int64_t& highest_row_id) {
  std::unordered_set<std::string> removed;
  for (const schema::DataFile& file : actions.removes) {
    removed.insert(file.path);
  }
  const auto count_of = [](const schema::DataFile& file) {
    const auto count = schema::Statistics::Parse(file.stats).row_count;
    if (!count) {
      throw Error("row tracking needs the number of rows in {}. Rewrite it with OPTIMIZE first.",
                  file.path);
    }
    return *count;
  };
  // A file from a clone, a branch or a rebuild keeps its ids, so others must lie above those.
  for (schema::DataFile& file : actions.adds) {
    if (const auto base = Member<int64_t>(file.other_fields, "baseRowId")) {
      highest_row_id = std::max(highest_row_id, *base + count_of(file) - 1);
      if (!is_restore && !removed.contains(file.path)) {
        file.other_fields["defaultRowCommitVersion"] = version;
      }
    }
  }
  for (schema::DataFile& file : actions.adds) {
    if (!file.other_fields.contains("baseRowId")) {
      file.other_fields["baseRowId"] = highest_row_id + 1;
      file.other_fields["defaultRowCommitVersion"] = version;
      highest_row_id += count_of(file);
    }
  }
}

}  // namespace silt::delta
