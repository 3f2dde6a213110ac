#include "sources/databases/seen_rows.h"

#include <cstring>

namespace silt::sources::databases {
namespace {

std::pair<uint64_t, uint64_t> DigestOrder(const Digest& digest) {
  return {digest.high, digest.low};
}

std::optional<std::vector<size_t>> IndexesOf(const Columns& columns,
                                             const std::vector<std::string>& names) {
  std::vector<size_t> indexes;
  for (const std::string& name : names) {
    const Column* column = FindColumn(columns, name);
    if (column == nullptr) {
      return std::nullopt;
    }
    indexes.push_back(column - columns.data());
  }
  return indexes;
}

}  // namespace

SeenRows::SeenRows(const lake::TablePtr& table, const Json& marks, const Columns& columns,
                   std::vector<std::string> identity, bool must_recognize)
    : identity_(std::move(identity)), new_indexes_(*IndexesOf(columns, identity_)) {
  if (!marks.contains("seen")) {
    return;
  }
  const Json& seen = marks["seen"];
  const auto indexes = IndexesOf(columns, seen["columns"]);
  if (!indexes && must_recognize) {
    throw Error(
        "a column is gone by which the rows at the mark were told apart, so they would be loaded "
        "twice. Rebuild the model with --full-refresh, and name a `key`.");
  }
  const std::string path = table::StateFilePath(table, seen["file"]);
  const std::string bytes = table->storage().ReadIfPresent(path).value_or("");
  if (seen["digest"] != HashBytes(bytes).Hex()) {
    throw Error(
        "the state file {} is missing or damaged. Restore it from a backup, or rebuild the model "
        "with --full-refresh.",
        path);
  }
  if (indexes) {
    old_indexes_ = *indexes;
    before_.resize(bytes.size() / sizeof(Digest));
    std::memcpy(before_.data(), bytes.data(), before_.size() * sizeof(Digest));
    taken_.resize(before_.size());
  }
}

std::vector<std::string> SeenRows::ColumnsIn(const Json& marks) {
  return marks.value("seen", Json::object()).value("columns", std::vector<std::string>());
}

Digest SeenRows::DigestOf(const std::vector<std::string_view>& fields,
                          const std::vector<size_t>& indexes) {
  buffer_.clear();
  for (const size_t index : indexes) {
    buffer_.append(fields.at(index)).push_back('\t');
  }
  return HashBytes(buffer_);
}

bool SeenRows::Take(const std::vector<std::string_view>& fields) {
  const auto equal = std::ranges::equal_range(before_, DigestOrder(DigestOf(fields, old_indexes_)),
                                              {}, DigestOrder);
  return !equal.empty() && taken_[equal.begin() - before_.begin()]++ < equal.size();
}

void SeenRows::Remember(const std::vector<std::string_view>& fields) {
  after_.push_back(DigestOf(fields, new_indexes_));
}

std::optional<std::string> SeenRows::Save(table::Change& change, Json& marks) {
  if (after_.empty()) {
    return std::nullopt;
  }
  std::ranges::sort(after_, {}, DigestOrder);
  const std::string_view bytes(reinterpret_cast<const char*>(after_.data()),
                               after_.size() * sizeof(Digest));
  const std::string name = table::WriteStateFile(change, ".seen", bytes);
  marks["seen"] = {{"file", name}, {"digest", HashBytes(bytes).Hex()}, {"columns", identity_}};
  return name;
}

}  // namespace silt::sources::databases
