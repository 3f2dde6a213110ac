#include "table/copies.h"

#include "engine/sql/quote.h"
#include "lake/properties.h"
#include "schema/statistics.h"

namespace silt::table {
namespace {

// The fields of an add action that hold the values of rows which have never been copied.
constexpr const char* kBaseRowId = "baseRowId";
constexpr const char* kDefaultRowVersion = "defaultRowCommitVersion";

std::string ConstantName(const char* field) {
  return std::string("__silt_") + field;
}

}  // namespace

schema::Schema RowTrackingColumns(const lake::Metadata& metadata) {
  if (!lake::Flag(metadata, lake::property::kRowTracking)) {
    return {};
  }
  return {{lake::Text(metadata, lake::property::kRowIdColumn), {schema::TypeId::kLong}},
          {lake::Text(metadata, lake::property::kRowVersionColumn), {schema::TypeId::kLong}}};
}

void ScanRowTracking(const lake::Metadata& metadata, engine::ScanSpec& spec) {
  const schema::Schema stored = RowTrackingColumns(metadata);
  if (stored.empty()) {
    return;
  }
  spec.schema.insert(spec.schema.end(), stored.begin(), stored.end());
  for (const char* field : {kBaseRowId, kDefaultRowVersion}) {
    spec.AddConstantColumn({ConstantName(field), {schema::TypeId::kLong}});
    for (engine::ScanFile& file : spec.files) {
      const auto action = std::make_shared<schema::DataFile>(*file.action);
      const auto value = Member<int64_t>(action->other_fields, field);
      action->partition_values[ConstantName(field)] = value ? std::to_string(*value) : "";
      file.action = action;
    }
  }
}

std::vector<std::string> RowTrackingValues(const lake::Metadata& metadata) {
  const schema::Schema stored = RowTrackingColumns(metadata);
  if (stored.empty()) {
    return {};
  }
  return {fmt::format("coalesce({}, {} + {})", engine::QuoteName(stored[0].name),
                      ConstantName(kBaseRowId), engine::kRowColumn),
          fmt::format("coalesce({}, {})", engine::QuoteName(stored[1].name),
                      ConstantName(kDefaultRowVersion))};
}

void CheckVariantsCanBeCopied(engine::Session& session, const engine::ScanSpec& rows) {
  for (const schema::Field& column : rows.schema) {
    if (column.type.id != schema::TypeId::kVariant) {
      continue;
    }
    const auto count_nulls = [&](engine::ScanFile file) {
      engine::ScanSpec one{rows.table, {column}, {}, rows.mapping, true, {std::move(file)}};
      return session.QueryInteger(fmt::format("SELECT count(*) - count({}) FROM {}",
                                              engine::QuoteName(column.name),
                                              session.Scan(std::move(one)).sql()));
    };
    for (const engine::ScanFile& file : rows.files) {
      if ((file.only_rows && file.only_rows->empty()) || count_nulls(file) == 0) {
        continue;
      }
      // The footer counts only SQL's NULL, in the variant's field named metadata.
      const std::string path = rows.table->Locate(*file.action);
      const auto stated = session.Query(fmt::format(
          "SELECT sum(stats_null_count) FROM {} WHERE lower(path_in_schema) = lower({}) HAVING "
          "count(*) > 0",
          engine::Session::ReadParquetFooter(path),
          engine::QuoteText(schema::PhysicalName(column, rows.mapping) + ", metadata")));
      const auto whole = std::make_shared<schema::DataFile>(*file.action);
      whole->deletion_vector.reset();
      if (!stated.empty() && engine::IntegerOf(stated[0][0]) != count_nulls({whole})) {
        throw Error(
            "{} holds variants in {} that are JSON's null, and silt would write SQL's NULL in "
            "their place. Make this change with the program that wrote them.",
            path, column.name);
      }
    }
  }
}

}  // namespace silt::table
