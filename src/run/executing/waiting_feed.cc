#include "run/executing/waiting_feed.h"

#include <deque>

#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "run/checking/source_lookups.h"
#include "run/executing/removals.h"
#include "run/executing/waiting_rows.h"
#include "run/planning/inputs.h"

namespace silt::run {
namespace {

using engine::kRowIdColumn;

// The source columns by which a later row takes the place of a waiting one.
struct Identity {
  std::vector<std::string> key;  // Empty if the source does not give it alone.
  std::vector<std::string> order;
  // Whether rows of different batches can be offered together without tying.
  bool is_exact = true;
};

class WaitingFeed final : public sources::FeedWrapper {
 public:
  WaitingFeed(Workspace& workspace, const Step& step, const sources::FeedRequest& request,
              std::unique_ptr<sources::Feed> feed)
      : FeedWrapper(std::move(feed)),
        workspace_(workspace),
        session_(workspace.session()),
        step_(step),
        table_(request.target),
        bindings_(request.bindings),
        state_(request.progress.waiting),
        now_micros_(request.now_micros) {
    bindings_.is_incremental = request.progress.id != 0;
  }

  sources::Pending Preview() override {
    sources::Pending pending = feed_->Preview();
    if (const auto cause = WhyDue()) {
      const std::string retry =
          fmt::format("{}, since {}", Counted(Stored().count(), "waiting row"), *cause);
      pending.summary = pending.has_work ? pending.summary + ", and " + retry : retry;
      pending.has_work = true;
    }
    return pending;
  }

  bool Next() override {
    if (!std::exchange(has_begun_, true) && WhyDue()) {
      try {
        PlanRetry();
      } catch (const engine::SqlError&) {
        // An edited query may need a column that only the new rows bring.
        is_postponed_ = true;
      }
    }
    if (rounds_.empty() && !has_ended_) {
      is_retry_ = false;
      has_ended_ = !feed_->Next();
      if (!has_ended_) {
        return true;
      }
      if (is_postponed_ && Stored().count() > 0) {
        PlanRetry();
      }
    }
    is_retry_ = true;
    return !rounds_.empty();
  }

  std::optional<engine::Relation> Rows() override {
    if (!is_retry_) {
      return rows_ = feed_->Rows();
    }
    const WaitingRows waiting = Stored();
    offered_ =
        session_.Materialize(fmt::format("FROM {} SEMI JOIN {} USING ({}) WHERE {}", waiting.sql(),
                                         matching_.sql(), kRowIdColumn, rounds_.front()),
                             &offered_count_);
    return offered_count_ == 0 ? std::nullopt
                               : std::optional(LookupsOf(waiting).AsSource(offered_.sql(), false));
  }

  // A join must not keep a deletion from the table.
  std::vector<std::string> partial_key() const override {
    const std::vector<std::string> key = FeedWrapper::partial_key();
    if (!key.empty() || is_retry_ || !rows_ || !step_.waits || !HasKeyedChanges() ||
        step_.kind->traits().keeps_versions) {
      return key;
    }
    const Identity identity = IdentityOf(LookupsOf(*rows_));
    const std::vector<std::string> named = SourceColumnsOf(step_.model, step_.kind->key_columns());
    const auto is_key = [&](const auto& name) { return ContainsIgnoreCase(identity.key, name); };
    return identity.is_exact && std::ranges::all_of(named, is_key) ? identity.key : key;
  }

  sources::BatchEnd Finish(table::Change& change, table::Progress& progress) override {
    WaitingRows waiting = Stored();
    sources::BatchEnd end;
    if (is_retry_) {
      FinishRetry(change, waiting, end);
    } else {
      end = feed_->Finish(change, progress);
      if (rows_ && !feed_->is_tentative()) {
        TakeNewRows(change, waiting, end);
      }
    }
    waiting.Settle(change);
    next_state_ = progress.waiting = waiting.state();
    return end;
  }

  void Acknowledge() override {
    state_ = next_state_;
    bindings_.is_incremental = true;
    if (is_retry_) {
      rounds_.pop_front();
      arrived_count_ += offered_count_;
    } else {
      feed_->Acknowledge();
    }
  }

  std::string Close() override {
    const std::string summary = feed_->Close();
    return arrived_count_ == 0
               ? summary
               : fmt::format("{} that waited; {}", Counted(arrived_count_, "row"), summary);
  }

 private:
  bool is_passing_on() const override { return !is_retry_; }
  WaitingRows Stored() const { return {session_, table_, state_}; }
  bool HasKeyedChanges() const {
    return step_.source->gives_change_rows() && step_.kind->traits().is_keyed();
  }

  SourceLookups LookupsOf(const WaitingRows& waiting) const {
    return {session_, step_, bindings_, waiting.columns(), waiting.has_metadata()};
  }
  SourceLookups LookupsOf(const engine::Relation& rows) const {
    schema::Schema columns = session_.Describe("FROM " + rows.sql());
    const auto metadata =
        step_.reads_metadata() ? session_.HiddenMetadata(rows.sql(), columns) : std::nullopt;
    if (metadata) {
      columns.push_back(*metadata);
    }
    return {session_, step_, bindings_, columns, metadata.has_value()};
  }

  Json InputMarks() const {
    const Inputs inputs(workspace_, step_);
    Json marks = inputs.Marks();
    marks["definition"] = inputs.definition();
    return marks;
  }

  // Rows that began to wait at this time or before have waited long enough.
  int64_t ExpiryMicros() const {
    const auto& limit_ms = step_.model.max_wait_ms;
    return limit_ms ? now_micros_ - (std::min(*limit_ms, now_micros_ / 1000) * 1000) : INT64_MIN;
  }

  std::optional<std::string> WhyDue() const {
    const WaitingRows waiting = Stored();
    if (waiting.count() == 0) {
      return std::nullopt;
    }
    const Inputs inputs(workspace_, step_);
    if (waiting.inputs()["definition"] != inputs.definition()) {
      return "its definition changed";
    }
    return waiting.oldest_micros() <= ExpiryMicros() ? "max_wait has passed"
                                                     : inputs.ChangeSince(waiting.inputs());
  }

  Identity IdentityOf(const SourceLookups& lookups) const {
    if (!step_.kind->traits().is_keyed()) {
      return {};
    }
    const auto origins = lookups.TraceOutputs();
    Identity identity;
    bool is_known = step_.model.kind.Find("when_matched") == nullptr;
    const auto add = [&](const std::string& output, std::vector<std::string>& columns) {
      const auto found = origins.find(Lower(output));
      // The query may leave _sequence out.
      const engine::ColumnOrigin origin =
          found != origins.end() ? found->second : engine::ColumnOrigin::Itself(Lower(output));
      is_known = is_known && !origin.is_looked_up && !origin.values.empty();
      identity.is_exact &= !IsComputed(step_.model, output);
      for (const engine::SourceValue& value : origin.values) {
        is_known =
            is_known && std::ranges::count(value.path, engine::SourceValue::kAnyElement) == 0;
        columns.push_back(Join(value.path, std::string_view("\0", 1)));
      }
    };
    for (const std::string& key : step_.kind->key_columns()) {
      add(key, identity.key);
    }
    // Change rows take back what came before them, except from a history.
    if (!HasKeyedChanges() || step_.kind->traits().keeps_versions) {
      for (const std::string& order : step_.kind->order_columns()) {
        add(order, identity.order);
      }
    }
    return is_known ? identity : Identity{.is_exact = false};
  }

  void PlanRetry() {
    const WaitingRows waiting = Stored();
    const SourceLookups lookups = LookupsOf(waiting);
    const SourceLookups::Fates fates = lookups.Follow(waiting.sql());
    int64_t count = 0;
    matching_ = session_.Materialize(
        fmt::format("SELECT {0}, {1} FROM {2} ANTI JOIN {3} USING ({0})", kRowIdColumn,
                    kWaitBatchColumn, waiting.sql(), fates.waiting.sql()),
        &count);
    if (count > 0 && !IdentityOf(lookups).is_exact) {
      for (const engine::Row& batch : session_.Query(fmt::format(
               "SELECT DISTINCT {} FROM {} ORDER BY 1", kWaitBatchColumn, matching_.sql()))) {
        rounds_.push_back(fmt::format("{} = {}", kWaitBatchColumn, engine::IntegerOf(batch[0])));
      }
    } else if (count > 0 || waiting.oldest_micros() <= ExpiryMicros() ||
               waiting.inputs() != InputMarks()) {
      rounds_.emplace_back("true");
    }
  }

  void FinishRetry(table::Change& change, WaitingRows& waiting, sources::BatchEnd& end) {
    const SourceLookups lookups = LookupsOf(waiting);
    end.counts.read = offered_count_;
    if (offered_count_ > 0) {
      const SourceLookups::Fates fates = lookups.Follow(offered_.sql());
      RejectPartial(lookups, offered_.sql(), fates, end);
      waiting.Remove(change, fmt::format("SELECT {0} FROM {1} ANTI JOIN {2} USING ({0})",
                                         kRowIdColumn, offered_.sql(), fates.waiting.sql()));
    }
    if (rounds_.size() > 1) {
      return;
    }
    waiting.SetInputs(InputMarks());
    if (waiting.count() > 0 && waiting.oldest_micros() <= ExpiryMicros()) {
      const std::string expired =
          fmt::format("FROM {} WHERE {} <= {}", waiting.sql(), kWaitSinceColumn, ExpiryMicros());
      Reject(lookups, expired,
             "it found no match in the tables that the query joins within max_wait", end);
      waiting.Remove(change, fmt::format("SELECT {} {}", kRowIdColumn, expired));
    }
  }

  void Reject(const SourceLookups& lookups, const std::string& rows, std::string_view reason,
              sources::BatchEnd& end) const {
    int64_t count = 0;
    const engine::Relation rejects = session_.Materialize(
        fmt::format("SELECT {} AS reason, to_json(struct_pack({}))::VARCHAR AS record FROM ({})",
                    engine::QuoteText(reason),
                    engine::QuoteNames(schema::FieldNames(lookups.columns())), rows),
        &count);
    if (count > 0) {
      end.counts.rejected += count;
      end.rejects = fmt::format("FROM {}{}", rejects.sql(),
                                end.rejects ? " UNION ALL BY NAME (" + *end.rejects + ")" : "");
      end.holder =
          std::make_shared<std::pair<engine::Relation, std::shared_ptr<void>>>(rejects, end.holder);
    }
  }

  // To offer such a row again would repeat the parts that have been loaded.
  void RejectPartial(const SourceLookups& lookups, const std::string& rows,
                     const SourceLookups::Fates& fates, sources::BatchEnd& end) const {
    Reject(lookups,
           fmt::format("FROM {} SEMI JOIN {} USING ({})", rows, fates.partial.sql(), kRowIdColumn),
           "only the parts of it that found a match in the joined tables were loaded. For each "
           "part to wait by itself, split the rows in a model of their own.",
           end);
  }

  // SQL for whether the row `n` is a later one in the place of the row `w`.
  std::string Supersedes(const Identity& identity) const {
    std::vector<std::string> tests;
    for (const auto& paths : {identity.key, identity.order}) {
      for (const std::string& path : paths) {
        tests.push_back(
            fmt::format("w.{0} IS NOT DISTINCT FROM n.{0}", engine::QuoteTable(Split(path, '\0'))));
      }
    }
    return Join(tests, " AND ");
  }

  void TakeNewRows(table::Change& change, WaitingRows& waiting, sources::BatchEnd& end) {
    const std::vector<int64_t> truncations = feed_->truncations();
    if (HasKeyedChanges() && (feed_->is_comparison() || !truncations.empty())) {
      waiting.Clear();
    }
    const SourceLookups lookups = LookupsOf(*rows_);
    const std::string source = lookups.WithMetadata(rows_->sql());
    waiting.SetColumns(lookups.columns(), lookups.has_metadata());
    const bool turns_rows_away = step_.waits && lookups.TurnsAnyAway(source);
    if (!turns_rows_away && waiting.count() == 0) {
      return;
    }
    const Identity identity = IdentityOf(lookups);
    const bool may_supersede = waiting.count() > 0 && !identity.key.empty();
    if (!turns_rows_away &&
        (!may_supersede ||
         session_.QueryInteger(fmt::format("SELECT 1 FROM {} w SEMI JOIN {} n ON {} LIMIT 1",
                                           waiting.sql(), source, Supersedes(identity))) == 0)) {
      return;
    }
    int64_t count = 0;
    const engine::Relation held =
        session_.Materialize(fmt::format("SELECT *, row_number() OVER () - 1 + {} AS {} FROM {}",
                                         waiting.next_id(), kRowIdColumn, source),
                             &count);
    const SourceLookups::Fates fates = lookups.Follow(held.sql());
    const auto among = [&](const std::string& ids) {
      return fmt::format("(FROM {} SEMI JOIN {} USING ({}))", held.sql(), ids, kRowIdColumn);
    };
    RejectPartial(lookups, held.sql(), fates, end);
    if (waiting.count() == 0) {
      waiting.SetInputs(InputMarks());
    } else if (may_supersede) {
      const std::string later = HasKeyedChanges()
                                    ? held.sql()
                                    : among(fmt::format("(FROM {} UNION ALL FROM {})",
                                                        fates.waiting.sql(), fates.emitted.sql()));
      waiting.Remove(change, fmt::format("SELECT {} FROM {} w SEMI JOIN {} n ON {}", kRowIdColumn,
                                         waiting.sql(), later, Supersedes(identity)));
    }
    std::string rows = fmt::format("FROM {} w", among(fates.waiting.sql()));
    if (!identity.key.empty()) {
      rows += fmt::format(" ANTI JOIN {} n ON {}",
                          HasKeyedChanges() ? held.sql() : among(fates.emitted.sql()),
                          Supersedes(identity));
      rows += HasKeyedChanges() ? fmt::format(" AND n.{0} > w.{0}", table::kSequenceColumn) : "";
    }
    // What a change row takes away has been taken by its key.
    if (HasKeyedChanges() && !partial_key().empty()) {
      rows += fmt::format(" WHERE w.{} IN ('{}', '{}')", table::kChangeTypeColumn, table::kInsert,
                          table::kPostimage);
    }
    if (HasKeyedChanges() && !truncations.empty()) {
      rows =
          fmt::format("FROM ({}) WHERE {} > {}", rows, table::kSequenceColumn, truncations.back());
    }
    const engine::Relation added = session_.Materialize(rows);
    waiting.Add(change, added.sql(), waiting.next_id() + count, now_micros_);
  }

  Workspace& workspace_;
  engine::Session& session_;
  const Step& step_;
  lake::TablePtr table_;
  project::Bindings bindings_;
  table::KindState state_;  // As committed.
  table::KindState next_state_;
  int64_t now_micros_;
  bool has_begun_ = false;
  bool has_ended_ = false;  // Whether the other feed has.
  bool is_postponed_ = false;
  bool is_retry_ = false;
  std::optional<engine::Relation> rows_;  // Of the other feed's batch.

  // The waiting rows that are no longer turned away, and a condition on them for each batch to
  // come.
  engine::Relation matching_;
  std::deque<std::string> rounds_;
  engine::Relation offered_;
  int64_t offered_count_ = 0;
  int64_t arrived_count_ = 0;
};

}  // namespace

std::unique_ptr<sources::Feed> WithWaitingRows(Workspace& workspace, const Step& step,
                                               const sources::FeedRequest& request,
                                               std::unique_ptr<sources::Feed> feed) {
  return std::make_unique<WaitingFeed>(workspace, step, request, std::move(feed));
}

}  // namespace silt::run
