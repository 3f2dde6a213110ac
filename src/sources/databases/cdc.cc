// CDC: a snapshot of a database's table, and then its changes from the database's log.

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/quote.h"
#include "sources/databases/change_log.h"
#include "sources/databases/options.h"
#include "table/change.h"

namespace silt::sources {
namespace databases {
namespace {

Json ShapeOf(const Columns& columns) {
  delta::Schema schema;
  for (const Column& column : columns) {
    schema.push_back({column.name,
                      column.type,
                      true,
                      {{"number", column.number}, {"declared", column.declared}}});
  }
  return delta::SchemaToJson(schema);
}

// How an ALTER TABLE since `marks` has changed rows without logging them, if one has.
std::optional<std::string> SilentChange(const Json& marks, const ChangeLog& log,
                                        const ChangeBuffer& changes) {
  const delta::Schema before = delta::SchemaFromJson(marks.at("columns"));
  const std::vector<std::string> storage = marks.at("storage");
  const bool was_rewritten = !storage.empty() && storage[0] != log.storage()[0];
  const auto is_gone = [&](const delta::Field& old) {
    return FindColumn(log.origin().columns, old.name) == nullptr;
  };
  for (const Column& column : log.origin().columns) {
    const delta::Field* old = delta::FindField(before, column.name);
    if (old == nullptr &&
        (column.has_default || was_rewritten || std::ranges::any_of(before, is_gone))) {
      return fmt::format("the column {} was added with a default, or renamed", column.name);
    }
    if (old != nullptr && old->metadata["number"] != column.number) {
      return fmt::format("the column {} was replaced", column.name);
    }
    const auto lacks_it = [&](const ChangeBuffer::Segment& segment) {
      return FindColumn(segment.columns, column.name) == nullptr;
    };
    if (old != nullptr && std::ranges::any_of(changes.segments, lacks_it)) {
      return fmt::format("the column {} was renamed", column.name);
    }
    const bool is_wider = old != nullptr && old->type.IsNumber() && !column.type.IsFloating() &&
                          delta::IsWidening(old->type, column.type);
    if (old != nullptr && ((!delta::SameType(old->type, column.type) && !is_wider) ||
                           (was_rewritten && old->metadata["declared"] != column.declared))) {
      return fmt::format("the column {} was given another type", column.name);
    }
  }
  return log.MovedParts(storage);
}

// What the change rows after the sequence number `start` come to in all, with the deletions first.
std::string NetChanges(const std::string& query, int64_t start) {
  return fmt::format(
      "SELECT * EXCLUDE (__silt_net, __silt_last), if(__silt_net > 0, '{0}', '{1}') AS {2}, "
      "if(__silt_net > 0, __silt_last, {3} + 1) AS {4} "
      "FROM (SELECT * EXCLUDE ({2}, {4}), sum(if({2} IN ('{0}', '{5}'), 1, -1)) AS __silt_net, "
      "max({4}) AS __silt_last "
      "FROM ({6}) WHERE {4} > {3} GROUP BY ALL) WHERE __silt_net <> 0",
      table::kInsert, table::kDelete, table::kChangeTypeColumn, start, table::kSequenceColumn,
      table::kPostimage, query);
}

class CdcFeed final : public Feed {
 public:
  CdcFeed(const Whereabouts& where, const Consumer& consumer, const FeedRequest& request,
          const LogRequest& log)
      : where_(where),
        consumer_(consumer),
        request_(request),
        engine_(request.engine),
        marks_(request.progress.source) {
    const Client::Product product = ProductOf(log.address);
    if (product == Client::Product::kSqlite) {
      throw UsageError("{} is SQLite, which has no log to follow. Use source TABLE or SNAPSHOT.",
                       log.address.name);
    }
    client_ = where.Connect(engine_, request.warm);
    log_ = (product == Client::Product::kPostgres ? OpenPostgresLog : OpenMysqlLog)(log, *client_);
  }

  Pending Preview() override {
    const std::string& name = log_->origin().name;
    if (marks_.is_null()) {
      return {true, "a snapshot of " + name};
    }
    const int64_t bytes = log_->LagBytes(marks_["position"]);
    return {bytes > 0, (bytes > 0 ? "the log, for changes of " : "nothing new in ") + name,
            bytes,     {},
            {},        log_->RetainedBytes()};
  }

  std::optional<std::string> WhyNotRepeatable() override {
    return consumer_.mirrors_source
               ? std::nullopt
               : std::optional<std::string>("it keeps changes that a snapshot does not show");
  }

  bool Next() override {
    relations_.clear();
    if (marks_.is_null()) {
      BeginSnapshot();
      return true;
    }
    if (log_->is_caught_up() || request_.is_trial) {
      return false;
    }
    snapshot_.reset();
    position_ = marks_["position"];
    changes_.emplace(engine_, marks_["sequence"]);
    log_->Read(position_, *changes_);
    const auto gap = changes_->gap ? changes_->gap : SilentChange(marks_, *log_, *changes_);
    if (gap && consumer_.mirrors_source) {
      throw RebuildNeeded("in {}, {}", log_->origin().name, *gap);
    }
    if (gap) {
      flag_ = fmt::format("in {}, {}, which the log does not show for its old rows",
                          log_->origin().name, *gap);
      Warn(fmt::format("{}: {}. --full-refresh loads them again.", consumer_.model, flag_));
    }
    has_rows_ = !changes_->empty() || marks_["columns"] != ShapeOf(log_->origin().columns);
    return has_rows_ || gap || marks_["storage"] != Json(log_->storage()) ||
           !log_->SkipIdle(marks_["position"], position_);
  }

  std::optional<engine::Relation> Rows() override {
    if (snapshot_) {
      return engine_.Name({AsChanges(Offer(snapshot_, log_->origin().columns), table::kInsert, 0)},
                          "source");
    }
    if (!has_rows_) {
      return std::nullopt;
    }
    // The table's columns as they are now come first, also if no row has them yet.
    std::vector<ChangeBuffer::Segment> segments = changes_->segments;
    segments.insert(segments.begin(), {log_->origin().columns, std::make_shared<Spool>(engine_)});
    std::vector<std::string> parts;
    for (auto& [columns, lines] : segments) {
      columns.push_back({table::kChangeTypeColumn, {delta::TypeId::kString}});
      columns.push_back({table::kSequenceColumn, {delta::TypeId::kLong}});
      parts.push_back(Offer(lines, columns));
    }
    for (const int64_t sequence :
         consumer_.is_keyed ? std::vector<int64_t>() : changes_->truncations) {
      parts.push_back(fmt::format("SELECT 'truncate' AS {}, {} AS {}", table::kChangeTypeColumn,
                                  sequence, table::kSequenceColumn));
    }
    std::string query = Join(parts, " UNION ALL BY NAME ");
    if (consumer_.mirrors_source && log_->keys_may_collide() && changes_->segments.size() == 1) {
      query = NetChanges(query, changes_->truncations.empty() ? marks_["sequence"].get<int64_t>()
                                                              : changes_->truncations.back());
    }
    return engine_.Name({query}, "source");
  }

  bool is_whole_table() const override { return snapshot_ != nullptr; }
  bool has_unbounded_batches() const override { return true; }
  std::vector<std::string> partial_key() const override { return log_->partial_key(); }
  std::vector<int64_t> truncations() const override {
    return snapshot_ ? std::vector<int64_t>() : changes_->truncations;
  }

  BatchEnd Finish(table::Change& /*change*/, table::Progress& progress) override {
    const int64_t count = snapshot_ ? snapshot_->Drain() : changes_->row_count;
    change_count_ += snapshot_ ? 0 : count + std::ssize(changes_->truncations);
    progress.source = next_marks_ = {{"position", position_},
                                     {"sequence", snapshot_ ? 0 : changes_->sequence()},
                                     {"columns", ShapeOf(log_->origin().columns)},
                                     {"storage", Json(log_->storage())}};
    return {{.read = count}};
  }

  void Acknowledge() override {
    marks_ = next_marks_;
    if (!request_.is_trial) {
      log_->Acknowledge(position_);
    }
  }

  std::string Close() override {
    Park(client_, request_.warm);
    const std::string& name = log_->origin().name;
    if (snapshot_) {
      return "a snapshot of " + name;
    }
    return (change_count_ > 0 ? Counted(change_count_, "change row") + " of " : "nothing new in ") +
           name + (flag_.empty() ? "" : "; " + flag_);
  }

 private:
  void BeginSnapshot() {
    if (request_.is_trial) {
      client_->BeginSnapshot();
    } else {
      position_ = log_->BeginSnapshot();
    }
    const Origin& origin = log_->origin();
    snapshot_ =
        std::make_shared<Spool>(engine_, client_->Stream(origin.columns, " FROM " + origin.sql));
  }

  std::string Offer(const std::shared_ptr<Spool>& lines, Columns columns) {
    where_.Retype(columns);
    return "FROM " +
           relations_.emplace_back(OfferLines(engine_, lines, columns, log_->origin().name)).sql();
  }

  const Whereabouts& where_;
  const Consumer& consumer_;
  FeedRequest request_;
  engine::Engine& engine_;
  Json marks_;
  Json next_marks_;
  std::shared_ptr<Client> client_;
  std::unique_ptr<ChangeLog> log_;
  Json position_;
  std::shared_ptr<Spool> snapshot_;
  std::optional<ChangeBuffer> changes_;
  std::vector<engine::Relation> relations_;
  bool has_rows_ = false;
  int64_t change_count_ = 0;
  std::string flag_;
};

class Cdc final : public Source {
 public:
  Cdc(const project::Clause& clause, const Consumer& consumer)
      : where_(clause, consumer), consumer_(consumer) {}

  bool gives_change_rows() const override { return true; }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return std::make_unique<CdcFeed>(where_, consumer_, request, LogOf(request.engine));
  }

  std::vector<std::string> Drop(engine::Engine& engine) const override {
    const LogRequest log = LogOf(engine);
    return ProductOf(log.address) == Client::Product::kPostgres ? DropPostgresLog(log)
                                                                : std::vector<std::string>();
  }

 private:
  LogRequest LogOf(engine::Engine& engine) const {
    return {engine, where_.address(), where_.table(), consumer_.model};
  }

  Whereabouts where_;
  Consumer consumer_;
};

}  // namespace
}  // namespace databases

std::unique_ptr<Source> MakeCdc(const project::Clause& clause, const Consumer& consumer) {
  clause.Allow({"connection", "table", "types"});
  RefuseReplacing(clause, consumer);
  return std::make_unique<databases::Cdc>(clause, consumer);
}

}  // namespace silt::sources
