// A whole source and a whole kind. In src/, each would be one such file and a line in its list.h.

#include "engine/sql/quote.h"
#include "support/memory_project.h"

namespace silt {
namespace {

// COUNTER (up_to N) gives each number below N once, in a column n.
class CounterFeed final : public sources::Feed {
 public:
  CounterFeed(const sources::FeedRequest& request, int64_t end)
      : session_(request.session),
        next_(Member<int64_t>(request.progress.source, "next").value_or(0)),
        end_(end) {}

  sources::Pending Preview() override { return {.has_work = next_ < end_}; }
  bool Next() override { return next_ < end_; }
  std::optional<engine::Relation> Rows() override {
    return session_.Name({fmt::format("FROM range({}, {}) r(n)", next_, end_)}, "source");
  }
  sources::BatchEnd Finish(table::Change& /*change*/, table::Progress& progress) override {
    progress.source = {{"next", end_}};
    return {.counts = {.read = end_ - next_}};
  }
  void Acknowledge() override { next_ = end_; }
  std::string Close() override { return fmt::format("counted to {}", next_); }

 private:
  engine::Session& session_;
  int64_t next_;
  int64_t end_;
};

class Counter final : public sources::Source {
 public:
  explicit Counter(const project::Clause& clause) {
    clause.Allow({"up_to"});
    end_ = clause.Require("up_to", "10").PositiveInteger();
  }

  std::unique_ptr<sources::Feed> Open(const sources::FeedRequest& request) const override {
    return std::make_unique<CounterFeed>(request, end_);
  }

 private:
  int64_t end_ = 0;
};

std::unique_ptr<sources::Source> MakeCounter(const project::Clause& clause,
                                             const sources::Consumer& /*consumer*/) {
  return std::make_unique<Counter>(clause);
}

// DISTINCT adds the rows that the table does not hold yet.
class Distinct final : public kinds::Kind {
 public:
  project::KindTraits traits() const override { return {.redo = project::Redo::kReplacesRows}; }

  table::RowCounts Write(table::Change& change, const kinds::Rows& rows,
                         table::KindState& /*state*/,
                         lake::Operation& /*operation*/) const override {
    const engine::Relation stored = change.RowsAfter();
    kinds::Rows fresh = rows;
    fresh.query = fmt::format("{} EXCEPT FROM {}", engine::Enclose(rows.query), stored.sql());
    return kinds::AppendRows(change, fresh);
  }
};

std::unique_ptr<kinds::Kind> MakeDistinct(const project::Model& model) {
  model.kind.Allow({});
  return std::make_unique<Distinct>();
}

using ExtensionTest = testing::MemoryProjectTest;

TEST_F(ExtensionTest, ANewSourceAndANewKindNeedOnlyTheirNames) {
  sources::Sources()["COUNTER"] = MakeCounter;
  kinds::Kinds()["DISTINCT"] = MakeDistinct;
  const std::string query = "SELECT n // 2 AS half FROM @source";
  Model("m", "source COUNTER (up_to 3), kind DISTINCT", query);
  EXPECT_EQ(Run().source.read, 3);
  EXPECT_EQ(Run().status, run::Status::kUnchanged);
  Model("m", "source COUNTER (up_to 6), kind DISTINCT", query);
  EXPECT_EQ(run::Describe(Run()), "1 inserted (counted to 6)");
  EXPECT_EQ(Sql("FROM m ORDER BY ALL"), "0;1;2");
  EXPECT_EQ(Run({.full_refresh = true}).source.read, 6);
  EXPECT_EQ(Sql("FROM m ORDER BY ALL"), "0;1;2");
  sources::Sources().erase("COUNTER");
  kinds::Kinds().erase("DISTINCT");
}

}  // namespace
}  // namespace silt
