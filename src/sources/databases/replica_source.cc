#include "sources/databases/replica_source.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/databases/options.h"
#include "sources/databases/table_shape.h"

namespace silt::sources::databases {
namespace {

// The source TABLE that reads the rows.
std::unique_ptr<Source> MakeReader(const project::Clause& clause, Consumer consumer,
                                   const std::vector<std::string>& key, bool uses_cursor) {
  project::Clause table("TABLE", clause.place());
  for (const project::Option& option : clause.options()) {
    if (uses_cursor ||
        !ContainsIgnoreCase({"cursor", "lookback", "reconcile_deletes"}, option.name())) {
      table.Add(option);
    }
  }
  if (uses_cursor) {
    table.Add({"key", "(" + engine::QuoteNames(key) + ")", clause.place()});
    if (table.Find("reconcile_deletes") == nullptr) {
      table.Add({"reconcile_deletes", "true", clause.place()});
    }
  }
  consumer.kind.takes_source_key = false;
  return MakeTable(table, consumer);
}

// How one run reads the table.
struct ReplicaPlan {
  std::string name;
  std::vector<std::string> key;
  // Why all rows are compared, unless a cursor is used. It is empty if none was asked for.
  std::optional<std::string> why_compared;
  Json basis;  // What the marks hold for. The reader starts over when it changes.
};

class ReplicaFeed final : public FeedWrapper {
 public:
  ReplicaFeed(std::unique_ptr<Source> reader, const FeedRequest& request, ReplicaPlan plan)
      : FeedWrapper(reader->Open(request)),
        reader_(std::move(reader)),
        session_(request.session),
        plan_(std::move(plan)),
        is_continued_(!request.progress.source.is_null()) {}
  ReplicaFeed(const ReplicaFeed&) = delete;
  ReplicaFeed& operator=(const ReplicaFeed&) = delete;
  // The feed refers to its source.
  ~ReplicaFeed() override { feed_.reset(); }

  Pending Preview() override {
    return plan_.why_compared ? Pending{true, Comparison()} : feed_->Preview();
  }
  bool Next() override { return feed_->Next(); }

  std::optional<engine::Relation> Rows() override {
    std::optional<engine::Relation> rows = feed_->Rows();
    if (!plan_.why_compared) {
      return rows;
    }
    return session_.Name({AsChanges("FROM " + rows->sql(), table::kInsert, 0), {*rows}}, "source");
  }

  bool is_whole_table() const override { return plan_.why_compared || feed_->is_whole_table(); }
  std::vector<std::string> row_key() const override { return plan_.key; }

  BatchEnd Finish(table::Change& change, table::Progress& progress) override {
    progress.source = nullptr;
    progress.state_files.clear();
    BatchEnd end = feed_->Finish(change, progress);
    progress.source["replica"] = plan_.basis;
    end.is_dispensable = plan_.why_compared && is_continued_;
    return end;
  }

  void Acknowledge() override { feed_->Acknowledge(); }

  std::string Close() override {
    const std::string summary = feed_->Close();
    return plan_.why_compared ? Comparison() : summary;
  }

 private:
  std::string Comparison() const {
    return fmt::format("a comparison with {}{}", plan_.name, plan_.why_compared.value_or(""));
  }

  std::unique_ptr<Source> reader_;
  engine::Session& session_;
  ReplicaPlan plan_;
  bool is_continued_;
};

class ReplicaSource final : public Source {
 public:
  ReplicaSource(const project::Clause& clause, const Consumer& consumer)
      : clause_(clause), consumer_(consumer), where_(clause, consumer) {
    if (clause.Find("cursor") == nullptr) {
      clause.Refuse({"lookback", "reconcile_deletes"}, "without a cursor");
    } else if (!MakeReader(clause, consumer, {"key"}, true)->gives_change_rows()) {
      clause.Find("reconcile_deletes")
          ->place()
          .Fail("a REPLICA must see deletes. Give a period such as '1 day' to look less often.");
    }
  }

  SourceTraits traits() const override { return {.knows_key = true}; }
  bool gives_change_rows() const override { return true; }

  std::unique_ptr<Feed> Open(const FeedRequest& given) const override {
    FeedRequest request = given;
    const std::shared_ptr<Client> client = where_.Connect(request.session, request.clients.get());
    const Origin origin = where_.Describe(*client, request.bindings);
    Park(client, request.clients.get());
    ReplicaPlan plan = PlanFor(origin);
    if (const Json basis = Member<Json>(request.progress.source, "replica").value_or(Json());
        basis != plan.basis) {
      CheckTypes(basis, origin);
      request.progress.source = nullptr;
      request.progress.state_files.clear();
    }
    auto reader = MakeReader(clause_, consumer_, plan.key, !plan.why_compared);
    return std::make_unique<ReplicaFeed>(std::move(reader), request, std::move(plan));
  }

 private:
  ReplicaPlan PlanFor(const Origin& origin) const {
    const std::vector<std::vector<std::string>> keys = UsableKeys(origin);
    ReplicaPlan plan{origin.name, keys.empty() ? std::vector<std::string>() : keys[0]};
    const project::Option* cursor = clause_.Find("cursor");
    if (cursor == nullptr) {
      plan.why_compared = "";
    } else if (plan.key.empty()) {
      plan.why_compared = ", since it has no key";
    }
    for (const std::string& name :
         cursor != nullptr ? cursor->Names() : std::vector<std::string>()) {
      if (const Column* column = FindColumn(origin.columns, name);
          column == nullptr || column->is_excluded) {
        plan.why_compared = ", since it has no column " + name;
      }
    }
    schema::Schema columns;
    for (const Column& column : ReadOnes(origin.columns)) {
      columns.push_back({column.name, column.type});
    }
    plan.basis = {{"table", origin.table},
                  {"key", plan.key},
                  {"cursor", plan.why_compared ? Json() : Json(cursor->Names())},
                  {"columns", schema::SchemaToJson(columns)},
                  {"definition", consumer_.definition}};
    return plan;
  }

  static void CheckTypes(const Json& basis, const Origin& origin) {
    if (!basis.contains("columns")) {
      return;
    }
    for (const schema::Field& old : schema::SchemaFromJson(basis["columns"])) {
      const Column* now = FindColumn(origin.columns, old.name);
      if (now != nullptr && !IsSameOrWider(old.type, now->type)) {
        throw RebuildNeeded("in {}, the column {} was given another type", origin.name, old.name);
      }
    }
  }

  project::Clause clause_;
  Consumer consumer_;
  SourceTable where_;
};

}  // namespace

std::unique_ptr<Source> MakeReplicaSource(const project::Clause& clause, const Consumer& consumer) {
  std::vector<std::string> options = {"connection", "table", "query", "types", "exclude_columns"};
  if (clause.name() == "TABLE") {
    options.insert(options.end(), {"cursor", "lookback", "reconcile_deletes"});
  }
  clause.Refuse({"key"}, "with kind REPLICA, which takes the table's own");
  clause.Allow(options);
  return std::make_unique<ReplicaSource>(clause, consumer);
}

}  // namespace silt::sources::databases
