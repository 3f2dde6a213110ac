#include "table/optimize.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "lake/properties.h"
#include "table/edit.h"

namespace silt::table {
namespace {

Files FilesWhere(const Change& change, const std::optional<std::string>& condition) {
  if (!condition) {
    return change.base()->files();
  }
  const auto& partition_columns = change.metadata().partition_columns;
  for (const engine::Token& token : engine::Tokenize(*condition)) {
    if (token.IsName() && schema::FindField(change.schema(), token.Value()) != nullptr &&
        !ContainsIgnoreCase(partition_columns, token.Value())) {
      throw Error("OPTIMIZE ... WHERE may use only partition columns, and {} is none. {}",
                  token.Value(), Suggest("", partition_columns));
    }
  }
  // Not through Change::Rows: an append to these partitions meanwhile is no conflict.
  const engine::Relation rows = change.session().Scan(engine::ScanSpec::Of(change.base()));
  Files files;
  for (const auto& [index, unused] : change.session().CollectRows(
           fmt::format("SELECT DISTINCT {}, 0 FROM {} WHERE {}", engine::kFileColumn, rows.sql(),
                       engine::Enclose(*condition)))) {
    files.push_back(change.base()->files()[index]);
  }
  return files;
}

// Each column is reduced to its rank among the rows, so that skew and type don't matter, and the
// ranks' bits are interleaved.
std::string InZOrder(const std::string& rows, const std::vector<std::string>& columns) {
  const size_t bits = std::min<size_t>(16, 62 / columns.size());
  std::vector<std::string> ranks;
  std::vector<std::string> terms;
  for (size_t i = 0; i < columns.size(); ++i) {
    ranks.push_back(fmt::format(
        "least(floor(percent_rank() OVER (ORDER BY {0}) * {1}), {1} - 1)::BIGINT AS r{2}",
        columns[i], int64_t{1} << bits, i));
    for (size_t bit = 0; bit < bits; ++bit) {
      terms.push_back(fmt::format("(((z.r{} >> {}) & 1) << {})", i, bit,
                                  (bit * columns.size()) + (columns.size() - 1 - i)));
    }
  }
  return fmt::format(
      "SELECT t.*, t.{3}, {0} AS __silt_z FROM {1} t JOIN (SELECT {2} AS f, {3} AS p, {4} FROM "
      "{1}) z ON t.{2} = z.f AND t.{3} = z.p",
      Join(terms, " | "), rows, engine::kFileColumn, engine::kRowColumn, Join(ranks, ", "));
}

// Those that no program has clustered yet, together with silt's own that are small or have lost
// rows.
Files FilesToCluster(const Files& files, int64_t target_bytes, bool is_full) {
  Files chosen;
  bool is_due = false;
  for (const schema::DataFile& file : files) {
    const auto provider = Member<std::string>(file.other_fields, kClusteringProviderField);
    const bool is_own = provider == kClusteringProvider;
    const bool is_untidy = !provider || (is_own && (is_full || file.deletion_vector));
    is_due = is_due || is_untidy;
    if (is_untidy || (is_own && file.size_bytes < target_bytes * 3 / 4)) {
      chosen.push_back(file);
    }
  }
  return is_due ? chosen : Files();
}

bool HasOtherFields(const schema::Schema& stored, const schema::Schema& fields,
                    schema::ColumnMapping mapping) {
  return std::ranges::any_of(stored, [&](const schema::Field& part) {
    const auto field = std::ranges::find_if(fields, [&](const schema::Field& each) {
      return EqualsIgnoreCase(schema::PhysicalName(each, mapping), part.name);
    });
    return field == fields.end() ||
           HasOtherFields(part.type.children, field->type.children, mapping);
  });
}

bool StoresDroppedColumn(const Change& change, const schema::DataFile& file) {
  schema::Schema stored = change.session().Describe(
      "FROM " + engine::Session::ReadParquet(change.table()->Locate(file)));
  std::erase_if(stored, [&](const schema::Field& column) {
    return column.name == lake::Text(change.metadata(), lake::property::kRowIdColumn) ||
           column.name == lake::Text(change.metadata(), lake::property::kRowVersionColumn);
  });
  return HasOtherFields(stored, change.schema(), change.base()->mapping());
}

}  // namespace

std::vector<Files> ByPartition(const Files& files) {
  std::map<schema::PartitionValues, Files> partitions;
  for (const schema::DataFile& file : files) {
    partitions[file.partition_values].push_back(file);
  }
  std::vector<Files> groups;
  groups.reserve(partitions.size());
  for (auto& [values, group] : partitions) {
    groups.push_back(std::move(group));
  }
  return groups;
}

std::vector<Files> PackIntoBins(const Files& files, int64_t target_bytes) {
  std::vector<Files> bins;
  int64_t room_bytes = 0;
  for (const schema::DataFile& file : files) {
    if (bins.empty() || file.size_bytes > room_bytes) {
      bins.emplace_back();
      room_bytes = target_bytes;
    }
    bins.back().push_back(file);
    room_bytes -= file.size_bytes;
  }
  std::erase_if(bins, [](const Files& bin) { return bin.size() == 1 && !bin[0].deletion_vector; });
  return bins;
}

void CheckAllowsUpkeep(const lake::Transaction& transaction) {
  if (!transaction.allows_upkeep()) {
    throw Error("a catalog manages {}, and lets no one else compact it or delete its files",
                transaction.table()->root());
  }
}

void Optimize(Change& change, const std::optional<std::string>& condition,
              const std::vector<std::vector<std::string>>& zorder_by, bool is_full) {
  CheckAllowsUpkeep(change.transaction());
  const bool is_clustered = !change.metadata().clustering_columns.empty();
  if (is_clustered && !zorder_by.empty()) {
    throw Error("the table is clustered, which decides its order. Leave ZORDER BY out.");
  }
  std::vector<std::string> columns;
  for (std::vector<std::string> path :
       is_clustered ? change.metadata().clustering_columns : zorder_by) {
    const std::string& column = RequireColumn(change.schema(), path[0]).name;
    if (ContainsIgnoreCase(change.metadata().partition_columns, column)) {
      throw Error("{} is a partition column, which ZORDER BY cannot use", column);
    }
    std::ranges::transform(path, path.begin(), engine::QuoteName);
    columns.push_back(Join(path, "."));
  }
  const int64_t target_bytes = lake::Number(change.metadata(), lake::property::kTargetFileSize);
  for (Files& partition : ByPartition(FilesWhere(change, condition))) {
    if (is_clustered) {
      partition = FilesToCluster(partition, target_bytes, is_full);
    }
    if (partition.empty()) {
      continue;
    }
    if (columns.size() == 1) {
      change.Rearrange(partition, {columns, true, is_clustered});
    } else if (!columns.empty()) {
      change.Rearrange(partition, {{"__silt_z"}, true, is_clustered},
                       [&](const std::string& rows) { return InZOrder(rows, columns); });
    } else {
      std::erase_if(partition, [&](const schema::DataFile& file) {
        return !file.deletion_vector && file.size_bytes >= target_bytes * 3 / 4;
      });
      for (const Files& bin : PackIntoBins(partition, target_bytes)) {
        change.Rearrange(bin, {});
      }
    }
  }
}

void RewriteSoftDeleted(Change& change, const std::optional<std::string>& condition) {
  CheckAllowsUpkeep(change.transaction());
  // One by one, so that each keeps its place in the order of the table's key.
  for (const schema::DataFile& file : FilesWhere(change, condition)) {
    if (file.deletion_vector || StoresDroppedColumn(change, file)) {
      change.Rearrange({file}, {});
    }
  }
}

}  // namespace silt::table
