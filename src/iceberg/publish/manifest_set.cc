#include "iceberg/publish/manifest_set.h"

#include "base/ids.h"
#include "storage/path.h"

namespace silt::iceberg {
namespace {

// So many manifests of about one size become one, so that an entry is written a few times in all.
constexpr int64_t kManifestsToMerge = 8;
// Larger ones are not merged, which bounds what it costs to take a file out.
constexpr int64_t kLargeManifestEntries = 512;

}  // namespace

ManifestSet::ManifestSet(storage::Storage& storage, std::string folder,
                         const ManifestLayout& layout, std::vector<Manifest> inherited)
    : storage_(storage), folder_(std::move(folder)), layout_(layout) {
  for (Manifest& manifest : inherited) {
    if (manifest.CountLive("files") > 0) {
      groups_.push_back({manifest.has_deletes(), std::move(manifest)});
    }
  }
}

int64_t ManifestSet::Group::CountLive() const {
  return entries ? std::ranges::count_if(*entries, &Entry::is_live)
                 : stored.value().CountLive("files");
}

std::vector<Entry>& ManifestSet::EntriesOf(Group& group) {
  if (!group.entries) {
    const Manifest& manifest = group.stored.value();
    group.entries = ReadManifest(storage_, LocationOf(manifest.path()), manifest);
    std::erase_if(*group.entries, std::not_fn(&Entry::is_live));
    for (Entry& entry : *group.entries) {
      entry.status = Entry::Status::kExisting;
    }
  }
  return *group.entries;
}

void ManifestSet::Count(const Entry& entry) {
  const std::string verb = entry.is_live() ? "added" : "removed";
  if (entry.content == Entry::Content::kData) {
    ++counts_[entry.is_live() ? "added-data-files" : "deleted-data-files"];
    counts_[entry.is_live() ? "added-records" : "deleted-records"] += entry.record_count;
  } else {
    ++counts_[verb + "-delete-files"];
    counts_[verb + "-position-deletes"] += entry.record_count;
  }
  counts_[verb + "-files-size"] += entry.blob_bytes.value_or(entry.size_bytes);
}

void ManifestSet::Visit(bool of_deletes, const std::function<void(const Entry&)>& visit) {
  for (Group& group : groups_) {
    if (group.has_deletes == of_deletes) {
      std::ranges::for_each(EntriesOf(group) | std::views::filter(&Entry::is_live), visit);
    }
  }
}

int64_t ManifestSet::Remove(bool of_deletes, const std::function<bool(const Entry&)>& is_gone,
                            int64_t most) {
  int64_t count = 0;
  for (Group& group : groups_) {
    if (group.has_deletes != of_deletes || count >= most) {
      continue;
    }
    for (Entry& entry : EntriesOf(group)) {
      if (entry.is_live() && is_gone(entry)) {
        entry.status = Entry::Status::kDeleted;
        entry.snapshot_id = layout_.snapshot_id;
        group.stored.reset();
        Count(entry);
        ++count;
      }
    }
  }
  return count;
}

void ManifestSet::Add(std::vector<Entry> entries) {
  for (size_t i = 0; i < entries.size(); ++i) {
    Entry& entry = entries[i];
    entry.snapshot_id = layout_.snapshot_id;
    entry.sequence = entry.file_sequence = layout_.sequence;
    Count(entry);
    if (i % (kManifestsToMerge * kLargeManifestEntries) == 0) {
      groups_.push_front(
          {entry.content != Entry::Content::kData, std::nullopt, std::vector<Entry>()});
    }
    EntriesOf(groups_.front()).push_back(std::move(entry));
  }
}

// Of those with `least` live entries or more, but fewer than `limit`. Those that are written anyway
// become one however few they are.
void ManifestSet::MergeTier(bool of_deletes, int64_t least, int64_t limit) {
  std::vector<std::list<Group>::iterator> members;
  for (auto group = groups_.begin(); group != groups_.end(); ++group) {
    if (const int64_t live = group->CountLive();
        group->has_deletes == of_deletes && live >= least && live < limit) {
      members.push_back(group);
    }
  }
  if (std::ssize(members) < kManifestsToMerge) {
    std::erase_if(members, [](const auto& group) { return group->stored.has_value(); });
  }
  Group* target = nullptr;
  for (const auto& group : members) {
    if (target == nullptr ||
        std::ssize(EntriesOf(*target)) >= kManifestsToMerge * kLargeManifestEntries) {
      target = &*group;
      continue;
    }
    std::ranges::move(EntriesOf(*group), std::back_inserter(EntriesOf(*target)));
    target->stored.reset();
    groups_.erase(group);
  }
}

std::vector<Manifest> ManifestSet::Finish() {
  for (const bool of_deletes : {false, true}) {
    for (int64_t limit = kManifestsToMerge; limit <= kLargeManifestEntries;
         limit *= kManifestsToMerge) {
      MergeTier(of_deletes, limit == kManifestsToMerge ? 0 : limit / kManifestsToMerge, limit);
    }
  }
  std::vector<Manifest> manifests;
  for (Group& group : groups_) {
    manifests.push_back(
        group.stored
            ? *group.stored
            : WriteManifest(storage_, storage::JoinPath(folder_, "silt-" + NewId() + "-m.avro"),
                            layout_, EntriesOf(group)));
  }
  return manifests;
}

}  // namespace silt::iceberg
