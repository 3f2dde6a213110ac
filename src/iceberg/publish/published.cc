#include "iceberg/publish/published.h"

#include "base/clock.h"
#include "base/strings.h"
#include "iceberg/manifest.h"
#include "iceberg/metadata_file.h"
#include "storage/path.h"

namespace silt::iceberg {
namespace {

// A reader or a catalog may be so many commits behind.
constexpr int64_t kKeptMetadataFiles = 100;
constexpr size_t kLoggedMetadataFiles = 10;

}  // namespace

Published::Published(const lake::Table& table)
    : table_(table),
      folder_(storage::JoinPath(table.root(), lake::kIcebergFolder)),
      numbers_(ListNumbers()) {
  if (!numbers_.empty()) {
    number_ = numbers_.back();
    metadata_ = Json::parse(table.storage().ReadIfPresent(location()).value_or(""), nullptr, false);
  }
  if (!metadata_.is_object() ||
      !metadata_.value("properties", Json()).contains(lake::kPublishedCommitProperty)) {
    metadata_ = nullptr;
  }
}

std::string Published::LocationOfNumber(int64_t number) const {
  return storage::JoinPath(folder_, NumberedMetadataName(number));
}

std::vector<int64_t> Published::ListNumbers() const {
  std::vector<int64_t> numbers;
  for (const std::string& name : table_.storage().List(folder_, "v")) {
    if (const auto number = NumberOfMetadata(name);
        number && name == NumberedMetadataName(*number)) {
      numbers.push_back(*number);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::optional<int64_t> Published::ShownVersion() const {
  if (metadata_.is_null() || metadata_.value("location", "") != UriOf(table_.root())) {
    return std::nullopt;
  }
  const Json& properties = metadata_["properties"];
  const auto version = ParseInteger(properties.value(lake::kPublishedVersionProperty, ""));
  return version && properties[lake::kPublishedCommitProperty] == table_.CommitDigest(*version)
             ? version
             : std::nullopt;
}

void Published::CheckIsOwn() const {
  storage::Storage& storage = table_.storage();
  for (const std::string& name :
       metadata_.is_null() ? storage.List(folder_, "") : std::vector<std::string>()) {
    const std::string text =
        IsMetadataName(name) ? storage.ReadAll(storage::JoinPath(folder_, name)) : "";
    if (text.starts_with("\x1F\x8B") ||
        (Json::accept(text) && text.find(lake::kPublishedCommitProperty) == std::string::npos)) {
      throw Error(
          "{} holds another program's Iceberg table. Move that away, or switch iceberg off.",
          folder_);
    }
  }
}

std::vector<std::string> Published::OutdatedFiles() const {
  std::vector<std::string> paths;
  for (const int64_t number : numbers_) {
    if (number < number_ - kKeptMetadataFiles) {
      paths.push_back(LocationOfNumber(number));
    }
  }
  return paths;
}

std::vector<std::string> Published::ListOwnFiles() const {
  std::vector<std::string> paths;
  std::ranges::transform(numbers_, std::back_inserter(paths),
                         std::bind_front(&Published::LocationOfNumber, this));
  const auto wants = [](std::string_view path, bool /*is_folder*/) {
    return path.starts_with(kOwnFilePrefix) || path.starts_with(kDeletesFolder);
  };
  const auto visit = [&](std::string_view path, const storage::FileInfo& /*info*/) {
    paths.push_back(storage::JoinPath(folder_, path));
  };
  table_.storage().Walk(folder_, {.wants = wants, .visit = visit, .follows_links = false});
  return paths;
}

bool Published::Advance(Json next) {
  Json& log = next["metadata-log"];
  if (log.is_null()) {
    log = Json::array();
  } else {
    log.push_back(
        {{"timestamp-ms", metadata_["last-updated-ms"]}, {"metadata-file", UriOf(location())}});
  }
  if (log.size() > kLoggedMetadataFiles) {
    log.erase(log.begin());
  }
  const Json& snapshots = next.at("snapshots");
  next["last-updated-ms"] =
      std::max({NowMillis(), next.value("last-updated-ms", int64_t{0}),
                snapshots.empty() ? 0 : snapshots.back().at("timestamp-ms").get<int64_t>()});
  if (!table_.storage().PutIfAbsent(LocationOfNumber(number_ + 1), ToText(next))) {
    return false;
  }
  ++number_;
  metadata_ = std::move(next);
  WriteHint();
  return true;
}

bool Published::IsHinted() const {
  return table_.storage().ReadIfPresent(storage::JoinPath(folder_, kVersionHintName)) ==
         std::to_string(number_);
}

// A later writer's hint may have come first.
void Published::WriteHint() const {
  for (int64_t written = 0, newest = number_; newest > written;) {
    table_.storage().Replace(storage::JoinPath(folder_, kVersionHintName), std::to_string(newest));
    written = newest;
    const std::vector<int64_t> numbers = ListNumbers();
    newest = numbers.empty() ? 0 : numbers.back();
  }
}

void DropOldestSnapshots(Json& metadata, size_t count) {
  for (const char* name : {"snapshots", "snapshot-log"}) {
    Json& list = metadata.at(name);
    list.erase(list.begin(), list.begin() + static_cast<ptrdiff_t>(std::min(count, list.size())));
  }
}

}  // namespace silt::iceberg

namespace silt::lake {

bool HasIcebergMetadata(const Table& table) {
  return table.storage()
      .Stat(storage::JoinPath(storage::JoinPath(table.root(), kIcebergFolder),
                              iceberg::kVersionHintName))
      .has_value();
}

std::optional<IcebergPointer> ReadPublishedIceberg(const Table& table) {
  const iceberg::Published published(table);
  if (published.metadata().is_null()) {
    return std::nullopt;
  }
  return IcebergPointer{iceberg::UriOf(published.location()), published.metadata()};
}

std::optional<int> IcebergVersionPublished(const Table& table, int64_t version) {
  const iceberg::Published published(table);
  if (published.ShownVersion() != version || !published.IsHinted()) {
    return std::nullopt;
  }
  return published.metadata().value("format-version", 0);
}

// The folder may be another program's, so it stays unless silt has published there.
void RemoveIcebergMetadata(const Table& table) {
  const iceberg::Published published(table);
  if (!published.metadata().is_null()) {
    table.storage().RemoveFolder(published.folder());
  }
}

}  // namespace silt::lake
