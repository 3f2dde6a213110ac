#include "iceberg/metadata_file.h"

#include "base/decompress.h"
#include "base/strings.h"
#include "base/units.h"
#include "storage/path.h"

namespace silt::iceberg {
namespace {

std::optional<std::string> MetadataWithStem(storage::Storage& storage, const std::string& folder,
                                            const std::string& stem) {
  for (const char* ending : {".metadata.json", ".gz.metadata.json", ".metadata.json.gz"}) {
    if (std::string path = storage::JoinPath(folder, stem + ending); storage.Stat(path)) {
      return path;
    }
  }
  return std::nullopt;
}

// A hint is written after its file, so later ones may be there.
std::optional<std::string> FollowHint(storage::Storage& storage, const std::string& folder) {
  const std::string hint(
      Trim(storage.ReadIfPresent(storage::JoinPath(folder, kVersionHintName)).value_or("")));
  const auto number = ParseInteger(hint);
  if (!number) {
    const std::string stem = hint.substr(0, hint.find(".metadata.json"));
    return hint.empty() ? std::nullopt : MetadataWithStem(storage, folder, stem);
  }
  std::optional<std::string> found;
  for (int64_t next = *number; next < INT64_MAX; ++next) {
    auto path = MetadataWithStem(storage, folder, fmt::format("v{}", next));
    if (!path) {
      break;
    }
    found = std::move(path);
  }
  return found;
}

}  // namespace

bool IsMetadataName(std::string_view name) {
  return !name.starts_with('.') &&
         (name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz"));
}

std::string NumberedMetadataName(int64_t number) {
  return fmt::format("v{}.metadata.json", number);
}

std::optional<int64_t> NumberOfMetadata(std::string_view name) {
  const size_t start = name.starts_with('v') ? 1 : 0;
  return IsMetadataName(name) ? ParseInteger(name.substr(start, name.find_first_of("-.") - start))
                              : std::nullopt;
}

std::optional<std::string> FindPresentMetadata(storage::Storage& storage,
                                               const std::string& folder) {
  if (auto hinted = FollowHint(storage, folder)) {
    return hinted;
  }
  // A catalog's files beside numbered ones are its copies of those.
  std::multimap<std::pair<bool, int64_t>, std::string> names;
  std::pair<int64_t, std::string> last_written;
  const auto wants = [](std::string_view name, bool is_folder) {
    return !is_folder && IsMetadataName(name);
  };
  const auto visit = [&](std::string_view name, const storage::FileInfo& info) {
    names.emplace(std::pair(name.starts_with('v'), NumberOfMetadata(name).value_or(-1)), name);
    last_written = std::max(last_written, std::pair(info.modified_ns, std::string(name)));
  };
  storage.Walk(folder, {.wants = wants, .visit = visit});
  if (names.empty()) {
    return std::nullopt;
  }
  const auto& [rank, name] = *names.rbegin();
  // A table that was dropped leaves its files, whose numbers may be higher than its successor's.
  const auto table_of = [&](const std::string& file) {
    const std::string path = storage::JoinPath(folder, file);
    return Member<Json>(ParseMetadata(storage.ReadAll(path), path), "table-uuid");
  };
  const std::string& rival =
      names.count(rank) > 1 ? names.lower_bound(rank)->second : last_written.second;
  if (rival != name && (names.count(rank) > 1 || table_of(rival) != table_of(name))) {
    throw Error(
        "cannot tell whether {} or {} is the present metadata in {}. Name the file, or read the "
        "table through its catalog.",
        rival, name, folder);
  }
  return storage::JoinPath(folder, name);
}

Json ParseMetadata(std::string_view bytes, const std::string& location) {
  try {
    return bytes.starts_with("\x1F\x8B")
               ? Json::parse(DecompressBlock(BlockCodec::kGzip, bytes, 1024 * kMebibyte))
               : Json::parse(bytes);
  } catch (const std::exception& error) {
    throw Unreadable("cannot read {}: {}", location, error.what());
  }
}

}  // namespace silt::iceberg
