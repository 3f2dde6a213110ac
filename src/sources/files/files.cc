// FILES: the rows of the files that have not been loaded yet.

#include <unordered_set>

#include "base/clock.h"
#include "base/strings.h"
#include "base/units.h"
#include "sources/debezium/debezium.h"
#include "sources/files/arrivals.h"
#include "sources/files/batch.h"
#include "sources/files/cleaning.h"
#include "sources/files/dms_reloads.h"
#include "sources/files/file_names.h"
#include "sources/files/relocation.h"
#include "sources/files/unpacking.h"
#include "sources/records/utf8.h"
#include "storage/path.h"

namespace silt::sources {
namespace files {
namespace {

bool IsParquet(const InputFile& file) {
  return file.format == Format::kParquet;
}

// A file as the ledger knows it, and as a batch reads it.
struct Delivery {
  InputFile file;
  std::vector<InputFile> parts;
};

class FilesFeed final : public Feed {
 public:
  FilesFeed(const FeedRequest& request, const Options& options, const Consumer& consumer)
      : session_(request.session),
        options_(options),
        pattern_(session_.storage(), session_.warehouse().base_folder(), options.path,
                 kClaimPrefix),
        landing_{session_.storage(), pattern_.root(), session_.warehouse().base_folder(),
                 !consumer.kind.reads_exports && !consumer.kind.needs_whole_batches()},
        root_digest_(RootDigest(landing_)),
        ledger_(request.target, request.progress.state_files),
        schema_(Member<Json>(request.progress.source, "schema").value_or(Json())),
        replaces_rows_(request.replaces_rows),
        is_first_(request.progress.id == 0),
        is_trial_(request.is_trial),
        cleans_(options.cleaning != Cleaning::kOff && !request.is_trial),
        may_be_given_up_(request.may_be_given_up),
        most_files_(request.takes_small_steps ? 1 : options.max_files_per_batch),
        needs_whole_batches_(consumer.kind.needs_whole_batches()),
        // With one file for each batch, a file is meant to hold all rows of its partitions.
        shares_partitions_(consumer.kind.replaces_groups() && most_files_ != 1),
        is_one_batch_(consumer.kind.replaces_table() ||
                      (needs_whole_batches_ && !options.max_files_per_batch)),
        now_ms_(request.now_micros / 1000),
        loaded_ms_(now_ms_) {
    CheckFolders();
    const std::string old_root =
        Member<std::string>(request.progress.source, "root").value_or(root_digest_);
    if (old_root != root_digest_) {
      SetEntriesAside(old_root, ledger_);
    }
    arrivals_ = FindArrivals(landing_, pattern_, ledger_,
                             {options, consumer, now_ms_, old_root != root_digest_});
    if (!consumer.kind.reads_exports && arrivals_.to_load.empty()) {
      CheckFolderExists(request.published);
    }
    if (options.dms && consumer.kind.is_keyed()) {
      RefuseDmsReload(landing_, pattern_, ledger_, options, arrivals_.to_load);
    }
  }

  Pending Preview() override {
    Pending pending{.has_work = !arrivals_.to_load.empty()};
    pending.summary =
        (pending.has_work ? Counted(std::ssize(arrivals_.to_load), "file") : Idle()) + PassedOver();
    for (const InputFile& file : arrivals_.to_load) {
      pending.bytes += file.info.size_bytes;
    }
    pending.items = std::ssize(arrivals_.to_load);
    if (pending.has_work) {
      pending.since_ms = arrivals_.to_load[0].info.modified_ms();
    }
    return pending;
  }

  std::optional<std::string> WhyNotRepeatable() override {
    std::set<std::string_view> gone;
    for (const auto& [path, file] : ledger_.all()) {
      if (!file.is_passed_on()) {
        gone.insert(path);
      }
    }
    pattern_.Find(IsFinishedName, [&](std::string_view path, const storage::FileInfo& /*info*/) {
      gone.erase(path);
    });
    if (!gone.empty()) {
      std::string_view example = *gone.begin();
      example.remove_prefix(example.starts_with('.') ? example.find('/') + 1 : 0);
      return fmt::format("{} that it loaded, such as {}, {} gone",
                         Counted(std::ssize(gone), "file"), landing_.Show(example),
                         gone.size() == 1 ? "is" : "are");
    }
    return options_.on_change
               ? std::optional<std::string>("on_change lets files change once loaded")
               : std::nullopt;
  }

  bool Next() override {
    // Files that bring nothing are not worth a commit, until checking them again and again costs
    // more.
    constexpr int64_t kMostRecheckedBytes = 64 * kMebibyte;
    constexpr size_t kMostRecheckedFiles = 1000;
    deliveries_ = TakeBatch();
    const bool must_commit =
        !batch_ && (replaces_rows_ || (is_first_ && !options_.hints.empty()) ||
                    arrivals_.must_be_recorded || arrivals_.rechecked_bytes > kMostRecheckedBytes ||
                    arrivals_.rechecked.size() > kMostRecheckedFiles);
    if (deliveries_.empty() && !must_commit) {
      return false;
    }
    companions_.clear();
    if (shares_partitions_) {
      FindSharers();
    }
    MakeBatch();
    return true;
  }

  std::optional<engine::Relation> Rows() override { return batch_->Rows(); }
  bool InferFromWholeBatch() override { return batch_->InferFromWholeBatch(); }
  bool LeaveOutDamage() override { return batch_->LeaveOutDamage(); }
  bool is_tentative() const override { return part_count_ == 0; }
  bool is_columnar() const override { return is_parquet_; }
  bool has_companions() const override { return !companions_.empty(); }

  void AddCompanions() override {
    for (const InputFile& file : std::exchange(companions_, {})) {
      deliveries_.push_back({file, unpacker_.PartsOf(file)});
    }
    MakeBatch();
  }

  BatchEnd Finish(table::Change& change, table::Progress& progress) override {
    const BatchOutcome outcome = batch_->Finish();
    Ledger::Entries entries = arrivals_.rechecked;
    loaded_.clear();
    std::span<const FileOutcome> rest = outcome.files;
    for (const auto& [file, parts] : deliveries_) {
      const FileOutcome read = OutcomeOf(file, parts, rest.first(parts.size()));
      rest = rest.subspan(parts.size());
      if (!read.has_vanished) {
        entries.emplace_back(file.path, EntryFor(file, read));
      }
      if (!read.has_vanished && !read.is_unreadable && !file.is_companion) {
        loaded_.push_back(file);
      }
    }
    // Hints alone do not settle the schema.
    next_schema_ =
        loaded_.empty() || outcome.shape.ToSchema().empty() ? schema_ : outcome.shape.Save();
    progress.source = {
        {"root", root_digest_}, {"schema", next_schema_}, {"files", CountFiles(entries)}};
    progress.state_files = ledger_.Stage(change, entries);
    return outcome.ToEnd();
  }

  void Acknowledge() override {
    ledger_.Commit();
    schema_ = next_schema_;
    replaces_rows_ = false;
    arrivals_.rechecked.clear();
    loaded_count_ += std::ssize(loaded_);
    if (cleans_ && options_.retention_ms == 0) {
      std::ranges::move(loaded_, std::back_inserter(arrivals_.to_clean));
    }
  }

  std::string Close() override {
    std::string summary = loaded_count_ > 0 ? Counted(loaded_count_, "file") : Idle();
    const bool is_due = !is_trial_ && !(arrivals_.claimed.empty() && arrivals_.to_clean.empty()) &&
                        !may_be_given_up_();
    if (const int64_t cleaned =
            is_due ? CleanAway(landing_, options_, ledger_, arrivals_.claimed, arrivals_.to_clean)
                   : 0) {
      summary += fmt::format(", {} {}", FormatCount(cleaned),
                             options_.cleaning == Cleaning::kDelete ? "deleted" : "archived");
    }
    return summary + PassedOver();
  }

 private:
  std::string PassedOver() const {
    const std::set<std::string>& names = arrivals_.passed_over;
    if (names.empty()) {
      return "";
    }
    return fmt::format("; passed over as unfinished or no data: {}{}",
                       records::EscapeInvalidUtf8(*names.begin()),
                       names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "");
  }

  // Once the ledger has these entries, of which later ones win.
  int64_t CountFiles(const Ledger::Entries& entries) const {
    int64_t count =
        std::ssize(ledger_.all()) -
        std::ranges::count_if(std::views::values(ledger_.all()), &LoadedFile::is_passed_on);
    std::unordered_set<std::string_view> seen;
    for (const auto& [path, file] : std::views::reverse(entries)) {
      if (seen.insert(path).second) {
        const LoadedFile* old = ledger_.Find(path);
        count += (file.is_passed_on() ? 0 : 1) - (old == nullptr || old->is_passed_on() ? 0 : 1);
      }
    }
    return count;
  }

  // The files of a batch are told from others by the time at which they were loaded.
  void FindSharers() {
    for (const LoadedFile& file : std::views::values(ledger_.all())) {
      loaded_ms_ = std::max(loaded_ms_, file.loaded_ms + 1);
    }
    std::vector<InputFile> files;
    std::ranges::transform(deliveries_, std::back_inserter(files), &Delivery::file);
    companions_ = FindCompanions(landing_, ledger_, options_, files);
  }

  void MakeBatch() {
    BatchInput input{session_, landing_, options_, {}, Shape(options_, schema_)};
    for (const Delivery& delivery : deliveries_) {
      std::ranges::copy(delivery.parts, std::back_inserter(input.files));
    }
    unpacker_.ConvertXml(input.files, input.shape.ToSchema());
    auto sound = input.files | std::views::filter([](const auto& part) { return !part.fault; });
    const auto other = std::ranges::adjacent_find(sound, std::not_equal_to(), IsParquet);
    if (other != sound.end()) {
      throw Error(
          "{} and {} must be read together, and only one is Parquet. Narrow the path with a "
          "pattern, or load both with an APPEND model and read that.",
          landing_.Show(other->path), landing_.Show(std::next(other)->path));
    }
    part_count_ = input.files.size();
    is_parquet_ = !sound.empty() && IsParquet(sound.front());
    batch_ = is_parquet_ ? MakeParquetBatch(std::move(input)) : MakeRecordBatch(std::move(input));
  }

  // One that was read through stand-ins is unreadable only if it has brought no rows.
  FileOutcome OutcomeOf(const InputFile& file, const std::vector<InputFile>& parts,
                        std::span<const FileOutcome> read) const {
    if (parts.size() == 1 &&
        (read[0].has_vanished || (parts[0].is_in_place() && parts[0].format != Format::kXml))) {
      return read[0];
    }
    return {
        .digest = landing_.HashUnchanged(file),
        .is_unreadable = !read.empty() && std::ranges::all_of(read, &FileOutcome::is_unreadable)};
  }

  std::string Idle() const {
    return landing_.storage.Stat(landing_.root) ? "no new files in " + options_.path
                                                : landing_.Show("") + " does not exist";
  }

  // What lands in the source's own folder would be loaded as new.
  void CheckFolders() const {
    const auto refuse_inside = [&](const std::string& folder, std::string_view what) {
      if (pattern_.Covers(folder, IsFinishedName)) {
        throw Error(
            "the {} {} lies inside path, so its files would be loaded too. Move one of the two, or "
            "narrow the path with a pattern.",
            what, storage::Relative(landing_.project_folder, folder));
      }
    };
    refuse_inside(session_.warehouse().root(), "warehouse");
    if (options_.cleaning == Cleaning::kArchive) {
      refuse_inside(storage::Resolve(landing_.project_folder, options_.archive_path), "archive");
    }
  }

  // An unmounted disk must neither pass as nothing new nor empty the table. A single file may well
  // go, and so may all objects of a folder in a bucket.
  void CheckFolderExists(const lake::TablePtr& target) const {
    storage::Storage& storage = landing_.storage;
    const auto has_rows = [&] {
      const auto snapshot = session_.warehouse().Pinned(target);
      return snapshot && !snapshot->files().empty();
    };
    const auto is_loaded_from_it = [](const auto& entry) { return !entry.first.starts_with('.'); };
    const bool is_gone =
        storage::IsUrl(landing_.root)
            ? replaces_rows_ && has_rows() && storage.List(landing_.root, "").empty()
            : !storage.Stat(landing_.root) &&
                  (replaces_rows_ ? has_rows()
                                  : std::ranges::any_of(ledger_.all(), is_loaded_from_it) ||
                                        (!ledger_.all().empty() &&
                                         !storage.Stat(storage::ParentOf(landing_.root))));
    if (is_gone) {
      throw Error(
          "{} does not exist, so the table is left as it is. Mount it again or, if it is meant to "
          "be empty, make the folder, in a bucket with an empty file.",
          landing_.Show(""));
    }
  }

  // The file that crosses the limit on bytes is the batch's last. Unless told otherwise, a table is
  // rebuilt in one batch, so that its types are inferred from all files. Parquet files do not share
  // a batch with others.
  std::vector<Delivery> TakeBatch() {
    constexpr int64_t kDefaultMostFiles = 1000;
    const int64_t most_files = most_files_.value_or(
        replaces_rows_ || needs_whole_batches_ ? INT64_MAX : kDefaultMostFiles);
    std::vector<Delivery> deliveries;
    std::optional<bool> is_parquet;
    int64_t bytes = 0;
    while (next_file_ < arrivals_.to_load.size() && std::ssize(deliveries) < most_files &&
           bytes < options_.max_bytes_per_batch.value_or(INT64_MAX)) {
      InputFile& file = arrivals_.to_load[next_file_];
      std::vector<InputFile> parts = unpacker_.PartsOf(file);
      if (!parts.empty() && !is_one_batch_) {
        if (is_parquet && is_parquet != IsParquet(parts[0])) {
          break;
        }
        is_parquet = IsParquet(parts[0]);
      }
      bytes += file.info.size_bytes;
      deliveries.push_back({std::move(file), std::move(parts)});
      ++next_file_;
    }
    return deliveries;
  }

  LoadedFile EntryFor(const InputFile& file, const FileOutcome& read) const {
    // Where times count whole seconds, a file this young may change again and keep its stamp. That
    // of an object does not come from its time.
    constexpr int64_t kTickMillis = 2000;
    const bool may_hide_change = !storage::IsUrl(landing_.root) &&
                                 file.info.modified_ns % 1'000'000'000 == 0 &&
                                 std::abs(listed_ms_ - file.info.modified_ms()) <= kTickMillis;
    LoadedFile entry{.size_bytes = file.info.size_bytes,
                     .stamp = may_hide_change ? 0 : file.info.stamp,
                     .digest = read.digest,
                     .lines = read.lines,
                     .loaded_ms = loaded_ms_};
    entry.flags |= read.ends_open ? LoadedFile::kEndsOpen : 0;
    entry.flags |= read.ends_whole ? LoadedFile::kEndsWhole : 0;
    if (read.is_unreadable) {
      entry.flags |= LoadedFile::kUnreadable;
    } else if (cleans_ && options_.retention_ms == 0) {
      entry.flags |= LoadedFile::kCleaned;
    }
    entry.Identify(file.info);
    return entry;
  }

  engine::Session& session_;
  const Options& options_;
  storage::Pattern pattern_;
  Landing landing_;
  std::string root_digest_;
  Ledger ledger_;
  Json schema_;
  bool replaces_rows_;
  bool is_first_;
  bool is_trial_;
  bool cleans_;
  std::function<bool()> may_be_given_up_;
  std::optional<int64_t> most_files_;
  bool needs_whole_batches_;
  bool shares_partitions_;
  bool is_one_batch_;
  int64_t now_ms_;
  int64_t loaded_ms_;
  int64_t listed_ms_ = NowMillis();
  Arrivals arrivals_;
  Unpacker unpacker_{session_, landing_, options_, arrivals_.passed_over};
  size_t next_file_ = 0;
  int64_t loaded_count_ = 0;

  std::vector<Delivery> deliveries_;
  std::vector<InputFile> companions_;  // Those that have yet to join them.
  size_t part_count_ = 0;
  bool is_parquet_ = false;
  std::unique_ptr<Batch> batch_;
  std::vector<InputFile> loaded_;
  Json next_schema_;
};

class Files final : public Source {
 public:
  Files(Options options, Consumer consumer)
      : options_(std::move(options)), consumer_(std::move(consumer)) {}

  SourceTraits traits() const override {
    return {.reads_files = true,
            .removes_input = options_.cleaning != Cleaning::kOff,
            .runs_on_spark = true};
  }
  bool quarantines() const override { return options_.quarantines; }

  std::vector<std::string> Risks() const override {
    if (consumer_.kind.deletes_missing && !options_.max_files_per_batch &&
        (!FormatOfName(options_.path) ||
         options_.path.find_first_of("*?[{") != std::string::npos)) {
      return {
          "a batch holds only the files that are new, so the keys of all other files count as "
          "deleted. Name one file or, if each file is a complete export, set max_files_per_batch "
          "1."};
    }
    if (options_.on_change != OnChange::kReload || consumer_.kind.is_keyed() ||
        consumer_.kind.replaces_groups()) {
      return {};
    }
    return {
        "on_change reload under APPEND adds the rows of a rewritten file a second time, as "
        "duplicates. Use kind INCREMENTAL_BY_UNIQUE_KEY."};
  }

  std::optional<engine::Relation> Sample(engine::Session& session,
                                         const table::Progress& progress) const override {
    const auto schema = Member<Json>(progress.source, "schema");
    if (!schema) {
      return std::nullopt;
    }
    struct Holder {
      Landing landing;
      std::unique_ptr<Batch> batch;
      std::optional<engine::Relation> rows;
    };
    const auto holder = std::make_shared<Holder>(Landing{session.storage()});
    holder->batch =
        MakeRecordBatch({session, holder->landing, options_, {}, Shape(options_, *schema)});
    holder->rows = holder->batch->Rows();
    return holder->rows ? std::optional(engine::Relation(holder->rows->sql(), holder))
                        : std::nullopt;
  }

  std::string Fingerprint(engine::Session& session) const override {
    return storage::Pattern(session.storage(), session.warehouse().base_folder(), options_.path)
        .Fingerprint(IsFinishedName);
  }

  // Files that wait to be cleaned away are looked at ten times in their retention time.
  std::optional<std::string> Signature(engine::Session& session,
                                       int64_t now_micros) const override {
    const std::string files = Fingerprint(session);
    const bool waits = options_.cleaning != Cleaning::kOff && files != Digest().Hex();
    return files + std::to_string(waits ? now_micros / (1 + (100 * options_.retention_ms)) : 0);
  }

  std::optional<std::string> WatchedFolder(engine::Session& session) const override {
    return storage::Pattern(session.storage(), session.warehouse().base_folder(), options_.path)
        .root();
  }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return std::make_unique<FilesFeed>(request, options_, consumer_);
  }

 private:
  Options options_;
  Consumer consumer_;
};

}  // namespace
}  // namespace files

std::unique_ptr<Source> MakeFiles(const project::Clause& clause, const Consumer& consumer) {
  const auto options = files::Options::Read(clause, consumer);
  return debezium::Unwrap(std::make_unique<files::Files>(options, consumer), clause, consumer);
}

}  // namespace silt::sources
