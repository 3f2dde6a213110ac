// CDC: a snapshot of a database's table, and then its changes from the database's log.

#include "sources/databases/cdc_feed.h"
#include "sources/databases/postgres_slot.h"
#include "sources/databases/slot_home.h"

namespace silt::sources {
namespace databases {
namespace {

class Cdc final : public Source {
 public:
  Cdc(const project::Clause& clause, const Consumer& consumer)
      : where_(clause, consumer), consumer_(consumer) {}

  bool gives_change_rows() const override { return true; }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return OpenCdcFeed(where_, consumer_, request);
  }

  std::vector<std::string> Drop(engine::Engine& engine) const override {
    const project::Address address = where_.address();
    if (ProductOf(address) != Client::Product::kPostgres || OriginalWarehouse(engine)) {
      return {};
    }
    Postgres server(address);
    return PostgresSlot(engine, server, consumer_.model).Withdraw();
  }

 private:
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
