// A run follows the log for as long as that is known to show every change. After a gap it takes a
// snapshot and compares. A table that mirrors its source is simply given all rows, and its kind
// writes those that differ. For any other, silt keeps the rows that it has loaded. It then reads
// the log up to the snapshot, and gives what still differs as change rows.
//
// A large replica is first loaded in ranges, and its marks say how far it is `loading`. A run that
// takes that up has a newer snapshot. It reads the log up to there, and then upserts the rest.

#include "sources/databases/cdc_feed.h"

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "sources/databases/cdc_batch.h"
#include "sources/databases/snapshot_reader.h"
#include "sources/databases/table_shape.h"

namespace silt::sources::databases {
namespace {

class CdcFeed final : public Feed {
 public:
  CdcFeed(const SourceTable& where, const Consumer& consumer, int64_t batch_bytes,
          const FeedRequest& request)
      : where_(where),
        consumer_(consumer),
        batch_bytes_(batch_bytes),
        request_(request),
        session_(request.session),
        marks_(request.progress.source),
        loaded_(session_, request.target, is_replica() ? table::Progress() : request.progress),
        shared_(request.shared_log) {
    if (!shared_) {
      shared_ = std::make_shared<SharedLog>();
      shared_->Add(MemberFor(where, consumer));
    }
    const LogRequest log{session_, where.address(), MemberFor(where, consumer), shared_};
    const Client::Product product = ProductOf(log.address);
    if (product == Client::Product::kSqlite) {
      throw UsageError("{} is SQLite, which has no log to follow. Use source TABLE or SNAPSHOT.",
                       log.address.name);
    }
    is_later_round_ = request.connection_cache != nullptr &&
                      std::exchange(*request.connection_cache, std::make_shared<bool>());
    client_ = where.Connect(session_, request.clients.get());
    log_ = (product == Client::Product::kPostgres ? OpenPostgresLog : OpenMysqlLog)(log, *client_);
    StartBatch();
    ReadOrigin();
  }

  CdcFeed(const CdcFeed&) = delete;
  CdcFeed& operator=(const CdcFeed&) = delete;
  ~CdcFeed() override {
    try {
      if (is_snapshot_pending_ && !HasLanded()) {
        log_->GiveUpSnapshot();
      }
      if (has_begun_ && !is_closed_ && !request_.is_trial) {
        shared_->NoteFailure(consumer_.model);
        log_->NoteFailure(consumer_.ignores_arrival && consumer_.kind.mirrors_source(),
                          request_.now_micros);
      }
    } catch (const std::exception& error) {
      Warn(error.what());
    }
  }

  Pending Preview() override {
    if (marks_.is_null()) {
      const auto why = log_->why_unlogged();
      return {true, "a snapshot of " + origin_.name +
                        (why ? ", and a comparison in each later run, since " + *why : "")};
    }
    if (marks_.contains("loading")) {
      return {true, "the rest of a snapshot of " + origin_.name};
    }
    LookForGaps();
    const int64_t bytes = gap_ && gap_->spoils_log ? 0 : log_->LagBytes(marks_["position"]);
    const std::string summary =
        (bytes > 0 ? "the log, for changes of " : "nothing new in ") + origin_.name;
    return {bytes > 0 || gap_, gap_ ? Comparison() : summary, bytes, {}, {}, log_->RetainedBytes()};
  }

  std::optional<std::string> WhyNotRepeatable() override {
    return consumer_.kind.mirrors_source()
               ? std::nullopt
               : std::optional<std::string>("it keeps changes that a snapshot does not show");
  }

  bool Next() override {
    StartBatch();
    if (is_done_ || (request_.is_trial && !marks_.is_null())) {
      return false;
    }
    if (!has_begun_) {
      Begin();
    }
    while (true) {
      if (!has_snapshot_ && (is_loading() || gap_ || LacksLoadedRows())) {
        TakeSnapshot();
      }
      if (has_read_range_ || !FollowsLog() || log_->is_caught_up()) {
        if (LoadsInRanges()) {
          return UseRange();
        }
        is_done_ = true;
        return has_snapshot_ && UseSnapshot();
      }
      if (ReadLog()) {
        return true;
      }
    }
  }

  std::optional<engine::Relation> Rows() override { return batch_->Rows(); }

  bool LeaveOutDamage() override {
    if (batch_->changes && TakesAllRows()) {
      Warn(fmt::format(
          "{}: the log still has the old values of a row that was fixed in {}. If those are at "
          "fault, silt run --compare passes over them.",
          consumer_.model, origin_.name));
    }
    return false;
  }

  bool is_whole_table() const override { return batch_->is_whole; }
  bool is_comparison() const override { return batch_->is_whole && !marks_.is_null(); }
  bool has_new_keys() const override { return batch_->has_new_keys; }
  bool has_unbounded_batches() const override { return true; }
  std::vector<std::string> partial_key() const override { return log_->partial_key(); }
  std::vector<std::string> row_key() const override { return layout_.key; }
  std::vector<int64_t> truncations() const override { return batch_->truncations; }

  BatchEnd Finish(table::Change& change, table::Progress& progress) override {
    const int64_t count = batch_->row_count ? *batch_->row_count : snapshot_->Drain();
    progress.source = MarksAfterBatch();
    next_loaded_ = loaded_;
    if (is_done_ && KeepsLoadedRows()) {
      next_loaded_ = loaded_.ReplacedBy(change, snapshot_rows_.sql(), layout_);
    } else if (loaded_.exists()) {
      next_loaded_ = loaded_.With(change, batch_->changes, batch_->LastTruncation());
    }
    progress.state_files.clear();
    next_loaded_->Save(progress);
    next_marks_ = progress.source;
    return {.counts = {.read = count},
            .is_dispensable = is_replica() && position_.empty() && next_marks_ == marks_};
  }

  void Acknowledge() override {
    is_snapshot_pending_ = is_snapshot_pending_ && !is_done_;
    change_count_ += batch_->row_count.value_or(0) + std::ssize(batch_->truncations);
    marks_ = next_marks_;
    loaded_ = *next_loaded_;
    if (!request_.is_trial) {
      log_->Acknowledge(position_);
    }
  }

  std::string Close() override {
    if (!has_snapshot_ || is_done_) {
      if (reader_) {
        reader_->Dismiss(request_.clients.get());
      }
      if (is_done_ && !request_.is_trial) {
        log_->Close();
      }
      Park(client_, request_.clients.get());
    }
    is_closed_ = true;
    if (request_.progress.source.is_null()) {
      return "a snapshot of " + origin_.name;
    }
    if (request_.is_trial) {
      return "a branch reads no log of " + origin_.name;
    }
    if (gap_) {
      return Comparison();
    }
    if (request_.progress.source.contains("loading")) {
      return "the rest of a snapshot of " + origin_.name;
    }
    return (change_count_ > 0 ? Counted(change_count_, "change row") + " of " : "nothing new in ") +
           origin_.name;
  }

 private:
  CdcBatch& StartBatch() {
    return *(batch_ = std::make_unique<CdcBatch>(session_, consumer_, columns_, loaded_));
  }

  std::string Comparison() const {
    return fmt::format("a comparison with {}, since {}", origin_.name, gap_->cause);
  }

  bool is_replica() const { return consumer_.kind.takes_source_key; }
  bool is_loading() const { return marks_.is_null() || marks_.contains("loading"); }
  // Only with a key does it not matter if a row comes both by the log and in a range.
  bool LoadsInRanges() const {
    if (!marks_.is_null()) {
      return is_loading() && !gap_;
    }
    return request_.may_stage && is_replica() && TakesAllRows() && !layout_.key.empty() &&
           reader_->fills_several_batches();
  }
  bool KeepsLoadedRows() const {
    return !request_.is_discarded && !is_replica() &&
           (loaded_.exists() || !consumer_.ignores_arrival || !batch_->IsKeyUnique() ||
            log_->why_unlogged());
  }
  bool LacksLoadedRows() const {
    return KeepsLoadedRows() && !Covers(schema::FieldNames(loaded_.layout().columns),
                                        schema::FieldNames(layout_.columns));
  }
  bool TakesAllRows() const {
    return consumer_.ignores_arrival ||
           (!loaded_.exists() && consumer_.kind.mirrors_source() && !consumer_.adds_up);
  }
  // Counted rows go wrong once a change to them has been missed.
  bool FollowsLog() const {
    const bool counts_rows = loaded_.exists() && loaded_.layout().key.empty();
    return !marks_.is_null() && (!gap_ || !(gap_->spoils_log || TakesAllRows() || counts_rows));
  }

  // What the table is like decides whether its rows are kept.
  void ReadOrigin() {
    columns_.Update(*log_, loaded_.layout().key, false);
    if (KeepsLoadedRows()) {
      columns_.Update(*log_, loaded_.layout().key, true);
    }
  }

  void MeasureTable() {
    if (!reader_) {
      reader_.emplace(session_, *client_, origin_, batch_bytes_,
                      !request_.is_trial && !log_->why_unlogged());
    }
  }

  void Begin() {
    if (marks_.is_null()) {
      MeasureTable();
      if (LoadsInRanges() && request_.target == request_.published) {
        throw StagingNeeded("{} is loaded in ranges", origin_.name);
      }
    }
    has_begun_ = true;
    if (!request_.is_trial) {
      if (is_loading()) {
        shared_->NoteFirstLoad(consumer_.model);
      }
      log_->Prepare({.starts_anew = is_loading() || request_.compares,
                     .can_compare = marks_.is_null() || loaded_.exists() || TakesAllRows()});
      ReadOrigin();
    }
    if (const auto why = log_->why_unlogged(); why && !request_.is_trial && !is_later_round_) {
      Warn(fmt::format("{}: each run reads all of {} and compares, since {}", consumer_.model,
                       origin_.name, *why));
    }
    if (!marks_.is_null()) {
      position_ = marks_["position"];
      loading_ = marks_.value("loading", Json());
      LookForGaps();
    }
  }

  // Only the user may have a lost log passed over, once the table has been loaded.
  template <typename Step>
  void OrCompare(const Step& step) {
    try {
      step();
    } catch (const LogLost&) {
      if (!request_.compares && !is_loading()) {
        if (CommittedPosition() != marks_["position"]) {
          throw lake::ConflictError("another run has read the log of {} meanwhile", origin_.name);
        }
        throw;
      }
      AddGap(gap_, Gap{"its log is lost", true});
    }
  }

  void LookForGaps() {
    if (marks_.contains("owed")) {
      gap_ = Gap{marks_["owed"].at("cause")};
      resends_all_ = marks_["owed"].at("resends_all");
    }
    if (log_->why_unlogged() || marks_["position"].empty()) {
      AddGap(gap_, Gap{log_->why_unlogged().value_or("its log was not followed"), true});
    } else {
      OrCompare([&] { AddGap(gap_, log_->Check(marks_)); });
    }
    LookAtShape();
    if (is_replica() && marks_.value("replica", Json()) != columns_.Basis(consumer_.definition)) {
      AddGap(gap_, Gap{"its key or its model has changed", true});
    }
    // Without a record of the loaded rows there is nothing to compare with. This run makes one.
    if (request_.compares && (loaded_.exists() || TakesAllRows())) {
      AddGap(gap_, Gap{"that was asked for"});
    }
    if (!loaded_.exists() && TakesAllRows() && !batch_->IsKeyUnique()) {
      AddGap(gap_, Gap{"the model's key may repeat there"});
    }
  }

  void LookAtShape() {
    const ShapeChange change(marks_, origin_, session_, request_.target);
    if (change.is_retyped && consumer_.ignores_arrival && has_begun_) {
      throw RebuildNeeded("in {}, {}", origin_.name, *change.cause);
    }
    if (change.cause) {
      const bool may_be_renamed = !change.added.empty() && !change.dropped.empty();
      AddGap(gap_, Gap{*change.cause, change.is_retyped || may_be_renamed});
    }
    resends_all_ |= !change.revived.empty();
    added_.insert(added_.end(), change.added.begin(), change.added.end());
    if (const auto why = loaded_.exists() ? loaded_.WhyUnfit(layout_) : std::nullopt) {
      AddGap(gap_, Gap{*why, true});
    } else if (loaded_.exists()) {
      loaded_.Follow(layout_, added_);
    }
  }

  // Before anything is committed.
  void CheckCanCompare() const {
    if (!gap_ || loaded_.exists() || TakesAllRows()) {
      return;
    }
    if (consumer_.adds_up) {
      throw RebuildNeeded("in {}, {}", origin_.name, gap_->cause);
    }
    if (!consumer_.kind.is_keyed() && !request_.compares) {
      throw Error(
          "in {}, {}, and this model has no record of its rows yet to tell which have changed. Run "
          "with --compare to append a truncation and all rows, or start over with --full-refresh.",
          origin_.name, gap_->cause);
    }
  }

  void TakeSnapshot() {
    CheckCanCompare();
    MeasureTable();
    has_snapshot_ = true;
    if (request_.is_trial) {
      client_->BeginSnapshot();
    } else {
      is_snapshot_pending_ = true;
      snapshot_position_ = log_->BeginSnapshot(reader_->Recruit(where_, request_.clients.get()));
      ReadOrigin();
      reader_->Begin(origin_);
      // What has been measured before the snapshot decides whether the load is staged.
      request_.may_stage = request_.may_stage && request_.target != request_.published;
    }
    if (!marks_.is_null()) {
      if (!log_->why_unlogged() && FollowsLog()) {
        OrCompare([&] { AddGap(gap_, log_->Check(marks_)); });
      }
      AddGap(gap_,
             log_->why_unlogged() ? std::optional(Gap{"it left the log", true}) : std::nullopt);
      LookAtShape();
      CheckCanCompare();
    }
    if (!loading_.is_null() && loading_["basis"] != reader_->basis()) {
      AddGap(gap_, Gap{"it was rewritten during its first load", true});
    }
  }

  // The lines need the connection until they have ended, so the log is read first.
  void OfferSnapshot(Spool::Fetch lines) {
    snapshot_ = std::make_shared<Spool>(session_, std::move(lines));
    snapshot_rows_ = columns_.OfferRows(snapshot_);
  }

  bool UseRange() {
    Json bound = loading_.is_null() ? Json() : loading_["bound"];
    OfferSnapshot(reader_->ReadBatch(origin_, bound));
    has_read_range_ = true;
    is_done_ = bound.is_null();
    loading_ = {{"bound", bound}, {"basis", reader_->basis()}};
    position_ = snapshot_position_;
    StartBatch().AddRows(snapshot_rows_);
    batch_->has_new_keys = request_.progress.source.is_null();
    return true;
  }

  // Returns whether there is a batch to commit.
  bool ReadLog() {
    ChangeBuffer changes(session_, marks_["sequence"]);
    changes.most_bytes = batch_bytes_;
    changes.exclusions = where_.exclusions();
    changes.notes_left_out = loaded_.exists() && !log_->partial_key().empty();
    for (const Column& column : origin_.columns) {
      if (!column.is_read) {
        changes.unread.insert(column.name);
      }
    }
    OrCompare([&] { log_->Read(position_, changes); });
    columns_.Check(changes, added_);
    AddGap(gap_, changes.gap);
    Json shaped = marks_;
    SaveShape(origin_, shaped);
    const bool has_rows = !changes.empty() || shaped["columns"] != marks_["columns"];
    StartBatch().row_count = changes.row_count;
    batch_->sequence = changes.sequence();
    if (has_rows && FollowsLog()) {
      batch_->AddChanges(changes);
    }
    AddGap(gap_, changes.gap);
    CheckCanCompare();
    if (!FollowsLog() || (gap_ && !has_rows)) {
      StartBatch();
      return false;
    }
    return has_rows || shaped != marks_ || !log_->SkipIdle(marks_["position"], position_);
  }

  // A kind that adds up must not get a row again just because it has another column.
  std::string Differences() const {
    LoadedRows::Comparison comparison{.sequence = batch_->sequence,
                                      .gives_preimages = log_->partial_key().empty(),
                                      .resends_all = resends_all_ && !consumer_.adds_up};
    for (const schema::Field& column : layout_.columns) {
      if (consumer_.adds_up &&
          (!loaded_.Has(column.name) || ContainsIgnoreCase(added_, column.name))) {
        comparison.ignored.push_back(column.name);
      }
    }
    return loaded_.ChangesTo(snapshot_rows_.sql(), layout_, comparison);
  }

  // Such a table is compared in each run, which is worth no commit.
  bool IsUnloggedAndUnchanged() const {
    if (marks_.is_null() || is_replica() || !position_.empty() || !marks_["position"].empty() ||
        request_.compares || LacksLoadedRows() || loaded_.WhyUnfit(layout_)) {
      return false;
    }
    Json shaped = marks_;
    SaveShape(origin_, shaped);
    return shaped == marks_ && session_.Query(Differences() + " LIMIT 1").empty();
  }

  // Returns whether there is a batch to commit.
  bool UseSnapshot() {
    OfferSnapshot(reader_->ReadAll(origin_));
    // A replica stores no sequence numbers, so they can start over.
    StartBatch().sequence =
        marks_.is_null() || is_replica() ? 0 : marks_["sequence"].get<int64_t>() + 2;
    position_ = snapshot_position_;
    const auto keeps_type = [&](const std::string& name) {
      const schema::Field* old = schema::FindField(loaded_.layout().columns, name);
      const schema::Field* now = schema::FindField(layout_.columns, name);
      return old == nullptr || now == nullptr || IsSameOrWider(old->type, now->type);
    };
    if (IsUnloggedAndUnchanged()) {
      gap_.reset();
      return is_snapshot_pending_ = false;
    }
    if (marks_.is_null() || (gap_ && TakesAllRows())) {
      batch_->AddRows(snapshot_rows_);
      batch_->is_whole = true;
    } else if (!gap_) {
      batch_->row_count = 0;
    } else if (!loaded_.exists() || !std::ranges::all_of(layout_.key, keeps_type)) {
      batch_->AddRows(snapshot_rows_);
      batch_->AddTruncations({batch_->sequence - 1});
    } else {
      batch_->AddDifferences(Differences(), snapshot_rows_);
    }
    return true;
  }

  Json MarksAfterBatch() const {
    Json marks = {{"position", position_}, {"sequence", batch_->sequence}};
    SaveShape(origin_, marks);
    if (is_replica()) {
      marks["replica"] = columns_.Basis(consumer_.definition);
    }
    if (!loading_.is_null() && !is_done_) {
      marks["loading"] = loading_;
    }
    if (gap_ && !is_done_) {
      marks["owed"] = {{"cause", gap_->cause}, {"resends_all", resends_all_}};
    }
    return marks;
  }

  Json CommittedPosition() const {
    const auto version = request_.target->LatestVersion();
    const auto progress = version ? table::ReadProgress(request_.target, *version) : std::nullopt;
    return progress && progress->source.is_object() ? progress->source.value("position", Json())
                                                    : Json();
  }

  // A commit may have taken effect though it failed.
  bool HasLanded() const {
    return !next_marks_.is_null() && CommittedPosition() == snapshot_position_;
  }

  const SourceTable& where_;
  const Consumer& consumer_;
  int64_t batch_bytes_;
  FeedRequest request_;
  engine::Session& session_;
  Json marks_;
  Json next_marks_;
  LoadedRows loaded_;
  std::optional<LoadedRows> next_loaded_;
  std::shared_ptr<SharedLog> shared_;
  std::shared_ptr<Client> client_;
  std::unique_ptr<ChangeLog> log_;

  CdcColumns columns_{session_, where_, is_replica()};
  const Origin& origin_ = columns_.origin();
  const LoadedRows::Layout& layout_ = columns_.layout();
  std::vector<std::string> added_;
  std::optional<Gap> gap_;
  bool resends_all_ = false;

  Json position_;
  std::optional<SnapshotReader> reader_;
  bool has_snapshot_ = false;
  Json loading_;
  bool has_read_range_ = false;
  std::shared_ptr<Spool> snapshot_;  // All of its rows, or those of a range.
  engine::Relation snapshot_rows_;
  Json snapshot_position_;
  bool is_snapshot_pending_ = false;
  std::unique_ptr<CdcBatch> batch_;
  int64_t change_count_ = 0;
  bool is_later_round_ = false;
  bool has_begun_ = false;
  bool is_closed_ = false;
  bool is_done_ = false;  // Whether the batch, if there is one, is the last.
};

}  // namespace

LogMember MemberFor(const SourceTable& where, const Consumer& consumer) {
  return {consumer.model, where.table(), where.exclusions(), consumer.kind.takes_source_key};
}

std::unique_ptr<Feed> OpenCdcFeed(const SourceTable& where, const Consumer& consumer,
                                  int64_t batch_bytes, const FeedRequest& request) {
  return std::make_unique<CdcFeed>(where, consumer, batch_bytes, request);
}

}  // namespace silt::sources::databases
