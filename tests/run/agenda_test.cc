#include "run/planning/agenda.h"

#include "support/memory_project.h"

namespace silt::run {
namespace {

class AgendaTest : public testing::MemoryProjectTest {
 protected:
  AgendaTest() {
    Sql("CREATE TABLE raw AS SELECT i AS id, DATE '2024-01-07' + i::INT AS day FROM range(3) r(i)");
  }

  // The agenda of the model m. It is valid until the next call.
  Agenda& Plan(const RunOptions& options = {}) {
    agenda_.reset();
    workspace_ = Open();
    return agenda_.emplace(*workspace_, *workspace_->pipeline().Find({"m"}), options);
  }
  static std::string Reason(const Agenda& agenda) { return Join(agenda.reasons, ": "); }

 private:
  std::unique_ptr<Workspace> workspace_;
  std::optional<Agenda> agenda_;
};

TEST_F(AgendaTest, AFullModelIsDueOnlyWhenItsInputOrItsDefinitionHasChanged) {
  Model("m", "kind FULL", "FROM raw");
  EXPECT_EQ(Reason(Plan()), "first build: ");
  Run();
  EXPECT_TRUE(Plan().is_idle);
  Sql("OPTIMIZE raw");
  EXPECT_TRUE(Plan().is_idle);
  Sql("DELETE FROM raw WHERE id = 0");
  EXPECT_EQ(Reason(Plan()), "raw changed");
  Run();
  Model("m", "kind FULL", "SELECT id FROM raw");
  EXPECT_EQ(Reason(Plan()), "its definition changed");
  EXPECT_EQ(Plan().EditedParts(), std::vector<std::string>{"query"});
}

TEST_F(AgendaTest, PlanningWritesNothing) {
  Model("m", "source STREAM (table raw), kind APPEND", "FROM @source");
  EXPECT_TRUE(Plan().OpenFeed(std::nullopt)->Preview().has_work);
  EXPECT_EQ(storage->List("/in-memory/tables", "").size(), 1);
  EXPECT_TRUE(storage->List("/in-memory/warehouse", "").empty());
}

TEST_F(AgendaTest, AModelWithACronWaitsForItsNextTick) {
  Model("m", "kind FULL, cron '@daily'", "FROM raw");
  Run();
  Sql("DELETE FROM raw WHERE id = 0");
  EXPECT_TRUE(Plan().is_idle);
  now = "2024-01-11 00:00:01";
  EXPECT_FALSE(Plan().is_idle);
}

TEST_F(AgendaTest, OnlyFinishedIntervalsThatHaveNotBeenWrittenAreDue) {
  Model("m", "kind INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 1), start '2024-01-07'",
        "FROM raw");
  EXPECT_EQ(Plan().intervals->CountBatches(), 3);
  Run();
  EXPECT_TRUE(Plan().is_idle);
  now = "2024-01-12 00:00:00";
  EXPECT_EQ(Plan().intervals->CountBatches(), 2);
}

TEST_F(AgendaTest, ARebuildIsStagedOnlyWhereItMayTakeSeveralCommitsToATableThatExists) {
  const RunOptions rebuild{.rebuild_reason = "it was asked for"};
  Model("m", "source STREAM (table raw), kind APPEND", "FROM @source");
  EXPECT_FALSE(Plan(rebuild).begins_staging());
  Run();
  EXPECT_FALSE(Plan().begins_staging());
  EXPECT_TRUE(Plan(rebuild).begins_staging());
  Model("m", "kind FULL", "FROM raw");
  EXPECT_FALSE(Plan(rebuild).begins_staging());
}

TEST_F(AgendaTest, ARebuildThatFailedGoesOnUnlessTheModelWasEdited) {
  const std::string kind =
      "kind INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 1), start '2024-01-07'";
  const std::string query = "FROM raw WHERE day = @start_date AND (id < 5 OR error('too large'))";
  Model("m", kind, query);
  Run();
  Sql("UPDATE raw SET id = 5 WHERE id = 2");
  EXPECT_EQ(TryRun({.full_refresh = true}).status, Status::kFailed);
  EXPECT_EQ(Plan().reasons.front(), "its unfinished rebuild goes on");
  EXPECT_EQ(Plan().intervals->CountBatches(), 1);
  Model("m", kind, "FROM raw");
  EXPECT_EQ(Plan().reasons.front(), "its unfinished rebuild starts over");
  EXPECT_EQ(Plan().intervals->CountBatches(), 3);
}

TEST_F(AgendaTest, AppendingToRowsOfUnknownOriginIsRefused) {
  Sql("CREATE TABLE m AS FROM raw");
  Model("m", "source STREAM (table raw), kind APPEND", "FROM @source");
  EXPECT_ERROR(Plan(), "appending could repeat them");
}

}  // namespace
}  // namespace silt::run
