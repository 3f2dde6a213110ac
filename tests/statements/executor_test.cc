#include "support/fixtures.h"

namespace silt::statements {
namespace {

// Lets another engine commit at the last moment before this one's first commit.
class ExecutorTest : public testing::SessionTest {
 protected:
  ExecutorTest() {
    Sql("CREATE TABLE t PARTITIONED BY (p) AS FROM (VALUES (1, 10), (2, 20)) v(p, n)");
  }

  // Returns how many data files `ours` wrote, which is more if it had to start again.
  int Race(const std::string& ours, const std::string& theirs) {
    const auto local = storage::MakeLocalStorage();
    engine::Database other(*local, {.warehouse = folder, .base_folder = folder},
                           run::MakeWarehouseCatalog);
    engine::Session rival(other);
    bool has_raced = false;
    std::set<std::string> files;
    storage.plan = [&](const std::string& path) {
      if (path.ends_with(".parquet")) {
        files.insert(path);
      } else if (path.ends_with(".json") && !std::exchange(has_raced, true)) {
        Executor(rival).Execute(theirs);
      }
      return testing::FaultyStorage::Fault::kNone;
    };
    Sql(ours);
    storage.Recover();
    return static_cast<int>(files.size());
  }
};

TEST_F(ExecutorTest, WritersToOtherPartitionsDoNotConflict) {
  EXPECT_EQ(Race("UPDATE t SET n = n + 1 WHERE p = 1", "UPDATE t SET n = 0 WHERE p = 2"), 1);
  EXPECT_EQ(Sql("FROM t ORDER BY p"), "1,11;2,0");
}

TEST_F(ExecutorTest, AConflictingStatementRunsAgainOnTheNewRows) {
  EXPECT_EQ(Race("UPDATE t SET n = n + 1 WHERE p = 1", "UPDATE t SET n = n * 2"), 2);
  EXPECT_EQ(Sql("FROM t ORDER BY p"), "1,21;2,40");
}

TEST_F(ExecutorTest, AMergeDoesNotInsertAKeyThatArrivedMeanwhile) {
  Race("MERGE INTO t USING (SELECT 3 AS p, 1 AS n) s ON t.p = s.p WHEN NOT MATCHED THEN INSERT *",
       "INSERT INTO t VALUES (3, 30)");
  EXPECT_EQ(Sql("SELECT n FROM t WHERE p = 3"), "30");
}

TEST_F(ExecutorTest, AConstraintIsCheckedOnRowsThatArrivedMeanwhile) {
  EXPECT_ERROR(
      Race("ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0)", "INSERT INTO t VALUES (3, -1)"),
      "positive");
}

}  // namespace
}  // namespace silt::statements
