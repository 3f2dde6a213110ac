// CDC: a snapshot of a database's table, and then its changes from the database's log.

#include "base/strings.h"
#include "base/units.h"
#include "sources/databases/cdc_feed.h"
#include "sources/databases/loaded_rows.h"
#include "sources/databases/postgres_slot.h"
#include "sources/databases/slot_home.h"

namespace silt::sources {
namespace databases {
namespace {

class Cdc final : public Source {
 public:
  Cdc(const project::Clause& clause, const Consumer& consumer)
      : where_(clause, consumer),
        consumer_(consumer),
        connection_(Lower(clause.Find("connection")->Text())) {
    if (const project::Option* limit = clause.Find("max_bytes_per_batch")) {
      batch_bytes_ = limit->Bytes();
    }
  }

  SourceTraits traits() const override {
    return {.holds_database_log = true, .knows_key = true, .log_name = connection_};
  }
  void Enrol(SharedLog& log) const override { log.Add(MemberFor(where_, consumer_)); }
  bool gives_change_rows() const override { return true; }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return OpenCdcFeed(where_, consumer_, batch_bytes_, request);
  }

  std::string PurgeState(table::Change& change, table::Progress& progress) const override {
    LoadedRows loaded(change.session(), change.table(), progress);
    loaded.Compact(change);
    loaded.Save(progress);
    return "";
  }

  std::vector<std::string> Drop(engine::Session& session) const override {
    const project::Address address = where_.address();
    if (ProductOf(address) != Client::Product::kPostgres || OriginalWarehouse(session)) {
      return {};
    }
    Postgres server(address);
    return PostgresSlot(session, server, consumer_.model).Withdraw();
  }

 private:
  SourceTable where_;
  Consumer consumer_;
  std::string connection_;
  int64_t batch_bytes_ = 192 * kMebibyte;
};

}  // namespace
}  // namespace databases

std::unique_ptr<Source> MakeCdc(const project::Clause& clause, const Consumer& consumer) {
  clause.Allow({"connection", "table", "types", "exclude_columns", "max_bytes_per_batch"});
  RefuseReplacing(clause, consumer);
  return std::make_unique<databases::Cdc>(clause, consumer);
}

}  // namespace silt::sources
