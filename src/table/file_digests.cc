#include "table/file_digests.h"

#include "base/parallel.h"
#include "engine/session.h"

namespace silt::table {

void CheckDigests(const lake::TablePtr& table, const std::vector<schema::DataFile>& files) {
  ForEachAtOnce(files.size(), [&](size_t i) {
    const Json tags = Member<Json>(files[i].other_fields, "tags").value_or(Json());
    const auto digest = Member<std::string>(tags, engine::kDigestTag);
    if (!digest) {
      return;
    }
    const std::string path = table->Locate(files[i]);
    const auto file = table->storage().Open(path);
    if (file->Hash(file->info().size_bytes).Hex() != *digest) {
      throw Error(
          "the data file {} is damaged: it is not as it was written. Restore it from a backup or, "
          "for a model, rebuild the table with --full-refresh.",
          path);
    }
  });
}

}  // namespace silt::table
