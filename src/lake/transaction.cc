#include "lake/transaction.h"

#include <algorithm>

#include "base/clock.h"

namespace silt::lake {

bool Commit::ChangesData() const {
  return std::ranges::any_of(adds, &schema::DataFile::data_change) ||
         std::ranges::any_of(removes, &schema::DataFile::data_change);
}

bool Transaction::empty() const {
  return changes_.adds.empty() && changes_.removes.empty() && changes_.app_versions.empty() &&
         !changes_definition();
}

void Transaction::Withdraw(const schema::DataFile& file) {
  std::erase_if(changes_.adds, [&](const auto& added) { return added.path == file.path; });
}

void Transaction::Remove(schema::DataFile file, bool data_change) {
  file.data_change = data_change;
  file.timestamp_ms = NowMillis();
  changes_.removes.push_back(std::move(file));
}

void Transaction::AddChangeFile(schema::DataFile file) {
  file.data_change = false;
  file.stats.clear();
  changes_.change_files.push_back(std::move(file));
}

}  // namespace silt::lake
