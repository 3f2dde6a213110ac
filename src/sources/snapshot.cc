// SNAPSHOT: the difference between all rows of a file or a database's table and those of the run
// before.

#include "base/hash.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "sources/databases/options.h"
#include "sources/databases/replica_source.h"
#include "table/change.h"
#include "table/keys.h"
#include "table/rescued.h"
#include "table/state_rows.h"

namespace silt::sources {
namespace {

struct SnapshotOptions {
  project::Option key;
  std::optional<project::Option> ignored;
  int64_t most_shrink_percent = 50;
  bool keeps_one_of_equal_keys = false;
  bool is_of_files = false;
  bool mirrors_source = false;
  std::unique_ptr<Source> whole;  // Gives all the rows.
};

bool IsDayOrTime(const schema::DataType& type) {
  return type.IsTimestamp() || type.id == schema::TypeId::kDate;
}

bool IsNarrower(const schema::DataType& now, const schema::DataType& old) {
  return (old.id == schema::TypeId::kString && now.id != old.id) ||
         (old.IsFloating() && now.IsInteger()) ||
         (old.IsTimestamp() && now.id == schema::TypeId::kDate);
}

// The same text for a value, whichever type the other values of its file have given the column.
std::string InferredAsText(const schema::Field& column) {
  const std::string name = engine::QuoteName(column.name);
  const bool is_double = column.type.id == schema::TypeId::kDouble;
  if (!is_double && column.type.id != schema::TypeId::kTimestampNtz) {
    return name + "::VARCHAR";
  }
  return fmt::format("if({0} = {1}, {1}::VARCHAR, {0}::VARCHAR)", name,
                     fmt::format("TRY_CAST({} AS {})", name, is_double ? "BIGINT" : "DATE"));
}

// 128 bits. Each value stands with its column's name and its length, and NULL is left out. So
// neither the order of the columns nor a new one that is all NULL changes it.
std::string HashOf(schema::Schema columns, bool are_inferred) {
  std::ranges::sort(columns, {}, [](const schema::Field& column) { return Lower(column.name); });
  std::string parts = "''";
  for (const schema::Field& column : columns) {
    const std::string& name = column.name;
    const std::string value =
        are_inferred ? InferredAsText(column) : engine::QuoteName(name) + "::VARCHAR";
    parts += fmt::format(", {0} || strlen({1}) || ':' || {1}",
                         engine::QuoteText(fmt::format("{}:{}=", name.size(), Lower(name))), value);
  }
  return fmt::format("md5(concat({}))::UUID", parts);
}

class SnapshotFeed final : public Feed {
 public:
  SnapshotFeed(const SnapshotOptions& options, const FeedRequest& request)
      : options_(options),
        request_(request),
        session_(request.session),
        marks_(request.progress.source),
        keys_(options.key.Names()),
        fingerprint_(options.whole->Fingerprint(session_)) {
    if (options.ignored) {
      fingerprint_ = HashBytes(fingerprint_ + Lower(Join(options.ignored->Names(), ","))).Hex();
    }
    if (!marks_.is_null() && marks_["key"] != Lower(Join(keys_, ","))) {
      throw Error(
          "its key is not what it was, so the last snapshot means nothing. Rebuild the model with "
          "--full-refresh.");
    }
  }

  Pending Preview() override {
    return IsUntouched() ? Pending{.summary = Close()}
                         : Pending{true, "a comparison with the last snapshot"};
  }

  std::optional<std::string> WhyNotRepeatable() override {
    if (!options_.mirrors_source || options_.ignored) {
      return "it keeps what earlier snapshots held";
    }
    return std::nullopt;
  }

  bool Next() override {
    if (std::exchange(is_done_, true) || IsUntouched()) {
      return false;
    }
    if (!marks_.is_null()) {
      old_columns_ = session_.Describe("FROM " + Previous());
    }
    ReadKeepingKeyTypes();
    const std::string changed =
        fmt::format("(SELECT __silt_row.* FROM {} WHERE __silt_row IS NOT NULL)", current_.sql());
    if (schema::FindField(columns_, table::kRescuedColumn) != nullptr) {
      rescued_count_ = session_.QueryInteger(
          fmt::format("SELECT count({}) FROM {}", table::kRescuedColumn, changed));
    }
    if (rescued_count_ > 0) {
      table::RefuseRescuedKeys(session_, engine::QuoteNames(keys_), columns_, changed);
    }
    CheckKeys();
    FindDeleted();
    change_count_ +=
        session_.QueryInteger(fmt::format("SELECT count(__silt_row) FROM {}", current_.sql()));
    return change_count_ > 0 || marks_.is_null() || options_.is_of_files;
  }

  std::optional<engine::Relation> Rows() override {
    const int64_t sequence = request_.progress.batch() + 1;
    std::string query = fmt::format(
        "SELECT __silt_row.*, if(__silt_is_new, {}, {}) AS {}, {}::BIGINT AS {} FROM {} WHERE "
        "__silt_row IS NOT NULL",
        engine::QuoteText(table::kInsert), engine::QuoteText(table::kPostimage),
        table::kChangeTypeColumn, sequence, table::kSequenceColumn, current_.sql());
    if (!deleted_.sql().empty()) {
      query += " UNION ALL BY NAME " +
               databases::AsChanges("FROM " + deleted_.sql(), table::kDelete, sequence);
    }
    return session_.Name({query}, "source");
  }

  std::vector<std::string> partial_key() const override { return keys_; }

  BatchEnd Finish(table::Change& change, table::Progress& progress) override {
    if (change_count_ > 0 || marks_.is_null()) {
      table::StateRows(change, progress.state_files)
          .Replace(fmt::format("SELECT {}, __silt_hash FROM {}", engine::QuoteNames(keys_),
                               current_.sql()));
    }
    progress.source = {
        {"key", Lower(Join(keys_, ","))}, {"rows", row_count_}, {"files", fingerprint_}};
    return {{.read = change_count_, .rescued = rescued_count_}};
  }

  std::string Close() override {
    return change_count_ > 0 ? "a snapshot of " + Counted(row_count_, "row")
                             : "the snapshot has not changed";
  }

 private:
  bool IsUntouched() const { return !marks_.is_null() && marks_.at("files") == fingerprint_; }

  std::string Previous() const {
    return table::StateRows::Read(request_.target, request_.progress.state_files);
  }

  // Compares all the rows, in which these columns have these types.
  void Read(const schema::Schema& types) {
    constexpr int kMostRevisions = 8;
    FeedRequest all = request_;
    all.progress = {};
    all.replaces_rows = true;
    if (!types.empty()) {
      all.progress.source = {{"schema", schema::SchemaToJson(types)}};
    }
    const std::unique_ptr<Feed> feed = options_.whole->Open(all);
    if (!feed->Next() || feed->is_tentative()) {
      throw Error(
          "there is no snapshot to read: {}. A file of 0 bytes counts as missing too. An empty "
          "snapshot needs a header.",
          feed->Close());
    }
    current_ = {};
    for (int revision = 0; current_.sql().empty(); ++revision) {
      try {
        Compare(*feed);
      } catch (const BatchRevised&) {
        if (revision == kMostRevisions) {
          throw;
        }
      }
    }
    if (!options_.is_of_files) {
      feed->Close();
    }
  }

  // In a narrower type than it had, a key would lose its spelling, such as 1.50 or 1.0.
  void ReadKeepingKeyTypes() {
    schema::Schema old_keys;
    if (options_.is_of_files && !marks_.is_null() && marks_.at("rows") > 0) {
      std::ranges::copy_if(old_columns_, std::back_inserter(old_keys), [&](const auto& column) {
        return ContainsIgnoreCase(keys_, column.name);
      });
    }
    try {
      Read({});
      std::erase_if(old_keys, [&](const schema::Field& old) {
        return !IsNarrower(schema::FindField(columns_, old.name)->type, old.type);
      });
    } catch (const Error&) {
      // Text need not have a type of its own, as 03/04/2024 has none.
      std::erase_if(old_keys, [&](const schema::Field& old) {
        return old.type.id != schema::TypeId::kString ||
               (!columns_.empty() && schema::FindField(columns_, old.name) == nullptr);
      });
      if (old_keys.empty()) {
        throw;
      }
    }
    if (!old_keys.empty()) {
      column_order_ = schema::FieldNames(columns_);
      Read(old_keys);
    }
  }

  // A file's inferred types may differ from those of the file before.
  std::string SameKey() const {
    std::vector<std::string> tests;
    for (const std::string& key : keys_) {
      const schema::DataType& now = schema::FindField(columns_, key)->type;
      const schema::DataType& old = schema::FindField(old_columns_, key)->type;
      const bool are_alike = schema::SameType(now, old) || (now.IsNumber() && old.IsNumber()) ||
                             (IsDayOrTime(now) && IsDayOrTime(old));
      tests.push_back(fmt::format("new.{0}{1} IS NOT DISTINCT FROM old.{0}{1}",
                                  engine::QuoteName(key), are_alike ? "" : "::VARCHAR"));
    }
    return Join(tests, " AND ");
  }

  void Require(const project::Option& option) const {
    for (const std::string& name : option.Names()) {
      if (schema::FindField(columns_, name) == nullptr) {
        throw Error("{} names {}, which the snapshot does not have. {}", option.name(), name,
                    Suggest(name, schema::FieldNames(columns_)));
      }
    }
  }

  // Holds each row's key and hash, and all of it only if it is new or has changed.
  void Compare(Feed& feed) {
    const std::optional<engine::Relation> rows = feed.Rows();
    if (!rows) {
      throw Error("the snapshot has no columns. If it is meant to be empty, give it a header.");
    }
    columns_ = session_.Describe("FROM " + rows->sql());
    std::ranges::stable_sort(columns_, {}, [&](const schema::Field& column) {
      return std::ranges::find_if(column_order_, std::bind_front(EqualsIgnoreCase, column.name));
    });
    Require(options_.key);
    schema::Schema hashed = columns_;
    if (options_.ignored) {
      Require(*options_.ignored);
      std::erase_if(hashed, [&](const schema::Field& column) {
        return ContainsIgnoreCase(options_.ignored->Names(), column.name);
      });
    }
    std::string from = fmt::format("(SELECT *, {} AS __silt_hash FROM {})",
                                   HashOf(hashed, options_.is_of_files), rows->sql());
    // Unless it knows their number, the join may hold the whole rows instead of the old hashes.
    const engine::Relation held =
        marks_.is_null() ? engine::Relation() : session_.Materialize("FROM " + from);
    from = (marks_.is_null() ? from : held.sql()) + " new";
    if (marks_.is_null()) {
      from += ", (SELECT NULL::UUID AS __silt_hash) old";
    } else {
      from += fmt::format(" LEFT JOIN {} old ON {}", Previous(), SameKey());
    }
    current_ = session_.Materialize(
        fmt::format(
            "SELECT {}, new.__silt_hash, old.__silt_hash IS NULL AS __silt_is_new, CASE WHEN "
            "new.__silt_hash IS DISTINCT FROM old.__silt_hash THEN struct_pack({}) END AS "
            "__silt_row FROM {}",
            table::QualifiedNames("new", keys_),
            table::QualifiedNames("new", schema::FieldNames(columns_)), from),
        &row_count_);
  }

  void CheckKeys() {
    const std::string keys = engine::QuoteNames(keys_);
    const auto repeated = session_.ShowRows(
        fmt::format("SELECT {0} FROM {1} GROUP BY {0} HAVING count(*) > 1", keys, current_.sql()),
        1);
    if (!repeated.empty() && !options_.keeps_one_of_equal_keys) {
      throw Error(
          "the snapshot has a duplicate key, {}. Fix it, name more columns in key, or set "
          "on_duplicate_key keep_one.",
          repeated[0]);
    }
    if (!repeated.empty()) {
      current_ = session_.Materialize(
          fmt::format(
              "FROM {} QUALIFY row_number() OVER (PARTITION BY {} ORDER BY __silt_hash) = 1",
              current_.sql(), keys),
          &row_count_);
    }
  }

  void FindDeleted() {
    if (marks_.is_null()) {
      return;
    }
    const int64_t before = marks_["rows"];
    if (100 * (before - row_count_) > options_.most_shrink_percent * before) {
      throw Error(
          "the snapshot has {}, and the one before had {}. It may be cut short, so nothing was "
          "deleted. If it is right, set max_shrink_percent 100.",
          Counted(row_count_, "row"), FormatCount(before));
    }
    engine::Relation deleted = session_.Materialize(
        fmt::format("SELECT {} FROM {} old ANTI JOIN {} new ON {}", engine::QuoteNames(keys_),
                    Previous(), current_.sql(), SameKey()),
        &change_count_);
    deleted_ = change_count_ > 0 ? std::move(deleted) : engine::Relation();
  }

  const SnapshotOptions& options_;
  FeedRequest request_;
  engine::Session& session_;
  Json marks_;
  std::vector<std::string> keys_;
  std::string fingerprint_;
  schema::Schema columns_;
  schema::Schema old_columns_;
  std::vector<std::string> column_order_;
  engine::Relation current_;
  engine::Relation deleted_;
  int64_t row_count_ = 0;
  int64_t change_count_ = 0;
  int64_t rescued_count_ = 0;
  bool is_done_ = false;
};

class SnapshotSource final : public Source {
 public:
  SnapshotSource(const project::Clause& clause, const Consumer& consumer)
      : options_{.key = clause.Require("key", "id"),
                 .is_of_files = clause.Find("path") != nullptr,
                 .mirrors_source = consumer.kind.mirrors_source()} {
    std::vector<std::string> own = {"key", "ignore_columns", "max_shrink_percent",
                                    "on_duplicate_key"};
    project::Clause rest(clause.name(), clause.place());
    for (const project::Option& option : clause.options()) {
      if (!ContainsIgnoreCase(own, option.name())) {
        rest.Add(option);
      }
    }
    own.insert(own.end(), {"path", "connection", "table", "query", "types", "exclude_columns"});
    if (options_.is_of_files) {
      own.insert(own.end(), {"format", "schema_hints", "infer_types", "encoding", "date_order",
                             "delimiter", "quote", "escape", "header", "skip_lines",
                             "decimal_comma", "null_values", "sheet", "row_tag"});
    }
    clause.Allow(own);
    // A row's hash covers all columns that can be read, whatever the query makes of them.
    Consumer reader{.kind = {.mode = project::WriteMode::kReplaceTable, .reads_exports = true},
                    .takes_whole_rows = true,
                    .columns = consumer.columns,
                    .connections = consumer.connections};
    std::ranges::transform(options_.key.Names(),
                           std::inserter(reader.columns.named, reader.columns.named.end()), Lower);
    options_.whole = options_.is_of_files ? MakeFiles(rest, reader) : MakeTable(rest, reader);
    if (const project::Option* ignored = clause.Find("ignore_columns")) {
      options_.ignored = *ignored;
    }
    if (const project::Option* shrink = clause.Find("max_shrink_percent")) {
      options_.most_shrink_percent = std::min<int64_t>(shrink->Count(), 100);
    }
    options_.keeps_one_of_equal_keys =
        clause.Choice("on_duplicate_key", {"fail", "keep_one"}) != "fail";
  }

  bool gives_change_rows() const override { return true; }
  std::optional<std::string> Signature(engine::Session& session,
                                       int64_t now_micros) const override {
    return options_.whole->Signature(session, now_micros);
  }
  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return std::make_unique<SnapshotFeed>(options_, request);
  }

 private:
  SnapshotOptions options_;
};

}  // namespace

std::unique_ptr<Source> MakeSnapshot(const project::Clause& clause, const Consumer& consumer) {
  RefuseReplacing(clause, consumer);
  if (consumer.kind.takes_source_key && clause.Find("path") == nullptr) {
    return databases::MakeReplicaSource(clause, consumer);
  }
  return std::make_unique<SnapshotSource>(clause, consumer);
}

}  // namespace silt::sources
