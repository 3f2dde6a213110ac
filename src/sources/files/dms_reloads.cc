#include "sources/files/dms_reloads.h"

#include "sources/files/dms_files.h"
#include "sources/files/file_names.h"

namespace silt::sources::files {

void RefuseDmsReload(const Landing& landing, const storage::Pattern& pattern, const Ledger& ledger,
                     const Options& options, const std::vector<InputFile>& to_load) {
  // Nothing unless the file lies in the folder of the model's table.
  const auto name_of = [&](std::string_view path) {
    auto name = DmsFileName::Read(landing.Locate(path), options);
    return name && name->is_wanted && name->content != DmsFileName::Content::kTransactions
               ? name
               : std::nullopt;
  };
  for (const InputFile& file : to_load) {
    const LoadedFile* loaded = ledger.Find(file.path);
    if (loaded == nullptr || (loaded->flags & LoadedFile::kUnreadable) != 0 ||
        file.lines_loaded > 0) {
      continue;
    }
    if (const auto name = name_of(file.path);
        name && name->content == DmsFileName::Content::kFullLoad) {
      throw Error(
          "{} has been written again, so DMS has reloaded the table, and the rows loaded so far "
          "may be out of date. Rebuild the model with --full-refresh.",
          landing.Show(file.path));
    }
  }
  if (options.cleaning != Cleaning::kOff || options.on_change == OnChange::kIgnore) {
    return;
  }
  const auto example = std::ranges::find_if(ledger.all(), [&](const auto& entry) {
    return !entry.second.is_passed_on() && !entry.first.starts_with('.') && name_of(entry.first);
  });
  if (example == ledger.all().end() || landing.storage.Stat(landing.Locate(example->first))) {
    return;
  }
  bool is_any_left = false;
  pattern.Find(IsFinishedName, [&](std::string_view path, const storage::FileInfo& /*info*/) {
    is_any_left = is_any_left || (ledger.Find(path) != nullptr && name_of(path));
  });
  if (!is_any_left) {
    throw Error(
        "all files of the table that were loaded are gone, such as {}. DMS deletes them when the "
        "table is truncated or dropped: rebuild the model with --full-refresh. If they have only "
        "expired, set on_change ignore.",
        landing.Show(example->first));
  }
}

}  // namespace silt::sources::files
