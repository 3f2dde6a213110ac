// The rows of a database past a high-water mark.

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "sources/databases/seen_rows.h"
#include "sources/databases/table_options.h"
#include "sources/databases/table_shape.h"
#include "sources/databases/top_rows.h"
#include "table/state_rows.h"

namespace silt::sources::databases {
namespace {

class CursorFeed final : public Feed {
 public:
  CursorFeed(const TableOptions& options, const FeedRequest& request)
      : options_(options),
        request_(request),
        session_(request.session),
        marks_(request.progress.source.is_object() ? request.progress.source : Json::object()),
        client_(options.where.Connect(session_, request.clients.get())),
        origin_(options.where.Describe(*client_, request.bindings, IsInUtc())),
        cursor_(*client_, origin_, NamedColumns(*options.cursor, origin_)),
        key_(ReadKey()),
        identity_(Identity()) {
    if (request.progress.id != 0 && !request.progress.source.is_null() &&
        marks_.value("shape", Json()) != Shape()) {
      throw Error(
          "its table, its cursor or the key of reconcile_deletes is not what it was, so the mark "
          "means nothing. Rebuild the model with --full-refresh.");
    }
    for (const std::string& name : SeenRows::ColumnsIn(marks_)) {
      if (const Column* column = FindColumn(origin_.columns, name);
          column != nullptr && column->is_granted) {
        Require(name, origin_);
      }
    }
    water_.emplace(*client_, origin_, cursor_, options.lookback, marks_);
    if (options_.may_read_again && !marks_.empty()) {
      why_all_ = WhyReadAll();
    }
  }

  Pending Preview() override {
    if (why_all_) {
      return {true, AllRows()};
    }
    CheckMark();
    const auto& mark = water_->new_mark();
    return {mark.has_value() || IsReconcileDue(),
            mark ? fmt::format("rows of {} up to {}", origin_.name, Join(*mark, ", "))
                 : "no rows past the mark in " + origin_.name};
  }

  std::optional<std::string> WhyNotRepeatable() override {
    if (options_.reconcile_ms) {
      return std::nullopt;
    }
    return fmt::format(
        "{} may have lost or changed rows that were loaded, which a cursor does not show",
        origin_.name);
  }

  bool Next() override {
    if (std::exchange(is_done_, true)) {
      return false;
    }
    why_all_ ? water_->Reset() : CheckMark();
    const std::string window = water_->Window();
    water_->Advance();
    client_->BeginSnapshot();
    CheckUnaltered();
    if (NeedsWitnesses()) {
      const bool is_known = marks_.contains("top") && !water_->new_mark();
      witnesses_ = is_known ? marks_["top"] : ReadTopRows(*client_, origin_, cursor_);
    }
    if (IsReconcileDue()) {
      FindGoneKeys();
    }
    seen_.emplace(request_.target, why_all_ ? Json() : marks_, origin_.columns, identity_,
                  !options_.is_keyed);
    const Spool::Fetch fetch = client_->Stream(
        origin_.columns,
        fmt::format(", CASE WHEN {} THEN 2 WHEN {} THEN 1 ELSE 0 END FROM {} WHERE {}",
                    cursor_.IsNull(), water_->Window(), origin_.sql, window));
    spool_ = std::make_shared<Spool>(
        session_, [this, fetch](std::string& block) { return Sift(fetch, block); });
    has_rows_ = !spool_->empty() || gone_count_ > 0 || marks_.empty();
    Json moved = marks_;
    SavePlace(moved);
    return has_rows_ || moved != marks_ || (IsReconcileDue() && options_.reconcile_ms > 0);
  }

  std::optional<engine::Relation> Rows() override {
    if (!has_rows_) {
      return std::nullopt;
    }
    lines_ = OfferLines(session_, spool_, origin_.columns, origin_.name);
    if (!options_.reconcile_ms) {
      return lines_;
    }
    const int64_t sequence = request_.progress.batch() + 1;
    std::string query = AsChanges("FROM " + lines_.sql(),
                                  marks_.empty() ? table::kInsert : table::kPostimage, sequence);
    if (gone_count_ > 0) {
      query += " UNION ALL BY NAME " + AsChanges("FROM " + gone_.sql(), table::kDelete, sequence);
    }
    return session_.Name({query}, "source");
  }

  bool is_whole_table() const override { return marks_.empty(); }
  bool has_read_again() const override { return why_all_.has_value(); }
  std::vector<std::string> partial_key() const override {
    return options_.reconcile_ms ? NamesOf(key_) : std::vector<std::string>();
  }

  BatchEnd Finish(table::Change& change, table::Progress& progress) override {
    row_count_ = spool_->Drain();
    Json marks = {{"shape", Shape()}};
    SavePlace(marks);
    progress.state_files.clear();
    if (options_.reconcile_ms) {
      progress.state_files = KeepKeys(change);
      marks["keys"] = progress.state_files;
      marks["reconciled_at"] = IsReconcileDue() || marks_.empty()
                                   ? std::to_string(request_.now_micros)
                                   : marks_.value("reconciled_at", "0");
    }
    if (const auto name = seen_->Save(change, marks)) {
      progress.state_files.push_back(*name);
    }
    progress.source = std::move(marks);
    return {{.read = row_count_ + gone_count_}};
  }

  std::string Close() override {
    Park(client_, request_.clients.get());
    if (null_count_ > 0) {
      Warn(fmt::format(
          "{} of {} had a NULL cursor ({}). Such rows are loaded once, and looked at "
          "again by every run. Give them a value.",
          Counted(null_count_, "row"), origin_.name, Join(NamesOf(cursor_.columns()), ", ")));
    }
    if (why_all_) {
      return AllRows();
    }
    return (row_count_ + gone_count_ > 0 ? "new rows of " : "nothing new in ") + origin_.name +
           (null_count_ > 0 ? fmt::format(", {} with a NULL cursor", FormatCount(null_count_))
                            : "");
  }

 private:
  // A mark holds only in the zone in which its query ran.
  bool IsInUtc() const { return !marks_.empty() && !marks_.contains("has_own_zone"); }

  Columns ReadKey() {
    if (options_.key) {
      return NamedColumns(*options_.key, origin_);
    }
    if (options_.reconcile_ms && origin_.primary_key.empty()) {
      options_.cursor->place().Fail(fmt::format(
          "reconcile_deletes needs a key, and {} has no primary key. Add key (id).", origin_.name));
    }
    const bool is_granted = std::ranges::all_of(origin_.primary_key, [&](const auto& name) {
      return FindColumn(origin_.columns, name)->is_granted;
    });
    Columns key;
    if (options_.reconcile_ms || (is_granted && !options_.is_keyed)) {
      for (const std::string& name : origin_.primary_key) {
        key.push_back(Require(name, origin_));
      }
    }
    return key;
  }

  Json Shape() const {
    return {options_.where.Digest(), NamesOf(cursor_.columns()), partial_key()};
  }

  void SavePlace(Json& marks) const {
    water_->Save(marks);
    if (!IsInUtc()) {
      marks["has_own_zone"] = true;
    }
    if (options_.may_read_again) {
      SaveShape(origin_, marks);
    }
    if (!witnesses_.is_null()) {
      marks["top"] = witnesses_;
    }
  }

  // Nothing if the rows past the mark are all that can have changed.
  std::optional<std::string> WhyReadAll() const {
    if (request_.compares) {
      return "--compare";
    }
    const ShapeChange change(marks_, origin_, session_, request_.target);
    if (!change.added.empty()) {
      return fmt::format("the column {} was added or renamed", change.added[0]);
    }
    if (change.cause || !water_->doubt()) {
      return change.cause;
    }
    return water_->doubt()->cause;
  }

  std::string AllRows() const {
    return fmt::format("all rows of {} ({})", origin_.name, *why_all_);
  }

  // Describing the table again also keeps it from being rewritten until the snapshot ends.
  void CheckUnaltered() const {
    if (!origin_.storage.empty() &&
        client_->DescribeTable(origin_.table).storage != origin_.storage) {
      throw TransientError("{} was rewritten as its snapshot began", origin_.name);
    }
  }

  // Where rows must not be read again, and nothing shows that new ones will lie above the mark, the
  // digests of the greatest rows tell a deletion from a cursor that has gone back.
  bool NeedsWitnesses() const { return !options_.may_read_again && !water_->has_known_source(); }

  void CheckMark() const {
    const auto& doubt = water_->doubt();
    if (!doubt) {
      return;
    }
    if (doubt->form == HighWater::Doubt::Form::kTopIsGone &&
        (!NeedsWitnesses() || !marks_.contains("top") ||
         HasOnlyLostTopRows(marks_["top"], *client_, origin_, cursor_))) {
      return;
    }
    throw Error(
        "in {}, {}. New rows may lie below the mark, as after a restore, and this kind cannot tell "
        "them from those that it has. Rebuild the model with --full-refresh.",
        origin_.name, doubt->cause);
  }

  // An upsert should get any change to a row. Under APPEND, only a new cursor makes it a new row.
  std::vector<std::string> Identity() const {
    if (options_.is_keyed || key_.empty()) {
      return NamesOf(ReadOnes(origin_.columns));
    }
    std::vector<std::string> names = NamesOf(key_);
    std::ranges::copy(NamesOf(cursor_.columns()), std::back_inserter(names));
    return names;
  }

  // Each line ends in a field that is 0 below the next floor, 1 above it, and 2 for no cursor.
  bool Sift(const Spool::Fetch& fetch, std::string& block) {
    const size_t start = block.size();
    if (!fetch(block)) {
      return false;
    }
    const char place = block[block.size() - 2];
    if (place == '0' && seen_->empty()) {
      return true;
    }
    SplitFields(std::string_view(block).substr(start), fields_);
    if (place != '0') {
      seen_->Remember(fields_);
    }
    if (seen_->Take(fields_)) {
      block.resize(start);
    } else if (place == '2') {
      ++null_count_;
    }
    return true;
  }

  bool IsReconcileDue() const {
    return options_.reconcile_ms && !marks_.empty() &&
           (why_all_ || request_.now_micros - std::stoll(marks_.value("reconciled_at", "0")) >=
                            *options_.reconcile_ms * 1000);
  }

  // The keys that were loaded are kept, since the query may have changed them on their way.
  void FindGoneKeys() {
    const auto spool =
        std::make_shared<Spool>(session_, client_->Stream(key_, " FROM " + origin_.sql));
    const engine::Relation present = OfferLines(session_, spool, key_, origin_.name);
    loaded_ =
        table::StateRows::Read(request_.target, marks_["keys"].get<std::vector<std::string>>());
    gone_ = session_.Materialize(fmt::format("FROM {} EXCEPT FROM {}", loaded_, present.sql()),
                                 &gone_count_);
    spool->Drain();
  }

  std::vector<std::string> KeepKeys(table::Change& change) const {
    std::vector<std::string> segments = marks_.value("keys", std::vector<std::string>());
    table::StateRows keys(change, segments);
    if (gone_count_ > 0) {
      keys.Replace(fmt::format("FROM {} EXCEPT FROM {}", loaded_, gone_.sql()));
    }
    if (row_count_ > 0 || keys.empty()) {
      const engine::Relation rows = OfferLines(session_, spool_, origin_.columns, origin_.name);
      keys.Add(
          fmt::format("SELECT {} FROM {}", engine::QuoteNames(NamesOf(key_)), rows.sql()),
          [](const std::string& all, bool /*are_all*/) { return "SELECT DISTINCT * FROM " + all; });
    }
    return segments;
  }

  const TableOptions& options_;
  FeedRequest request_;
  engine::Session& session_;
  Json marks_;
  std::shared_ptr<Client> client_;
  Origin origin_;
  Cursor cursor_;
  Columns key_;
  std::vector<std::string> identity_;
  std::optional<HighWater> water_;
  std::optional<std::string> why_all_;
  Json witnesses_;
  std::optional<SeenRows> seen_;
  std::vector<std::string_view> fields_;
  std::shared_ptr<Spool> spool_;
  engine::Relation lines_;
  std::string loaded_;
  engine::Relation gone_;
  int64_t gone_count_ = 0;
  int64_t row_count_ = 0;
  int64_t null_count_ = 0;
  bool has_rows_ = false;
  bool is_done_ = false;
};

}  // namespace

std::unique_ptr<Feed> OpenCursorFeed(const TableOptions& options, const FeedRequest& request) {
  return std::make_unique<CursorFeed>(options, request);
}

}  // namespace silt::sources::databases
