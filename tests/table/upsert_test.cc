#include "table/upsert.h"

#include "support/fixtures.h"
#include "table/upsert_batch.h"

namespace silt::table {
namespace {

class UpsertTest : public testing::SessionTest, public ::testing::WithParamInterface<bool> {
 protected:
  UpsertTest() {
    Sql(
        fmt::format("CREATE TABLE t TBLPROPERTIES (delta.enableDeletionVectors = {}) AS "
                    "SELECT i AS id, 0 AS a, 0 AS b FROM range(9000) r(i)",
                    GetParam()));
  }

  std::string Apply(const UpsertRule& rule, const std::string& query) {
    Change change(session, Table("t")->table());
    const RowCounts counts =
        Upsert(change, rule, UpsertBatch(change, rule, session.Describe(query), query));
    change.Commit({});
    return fmt::format("+{} ~{} -{}", counts.inserted, counts.updated, counts.deleted);
  }
};

// Enough rows for the comparison to go column by column.
TEST_P(UpsertTest, FindsChangesInColumnsThatTheSampleDoesNotShow) {
  EXPECT_EQ(Apply({.keys = {"id"}},
                  "SELECT i AS id, (i % 2)::INT AS a, (i = 8998)::INT AS b FROM range(9002) r(i)"),
            "+2 ~4501 -0");
  EXPECT_EQ(Sql("SELECT count(*), sum(a), sum(b) FROM t"), "9002,4501,1");
}

TEST_P(UpsertTest, OrdersByEachColumnInTurnWithNullOldest) {
  EXPECT_EQ(Apply({.keys = {"id"}, .order_by = {"a", "b"}},
                  "FROM (VALUES (1, 0, 1), (1, 0, NULL), (2, -1, 9), (3, NULL, 9), (4, 1, -9)) "
                  "v(id, a, b)"),
            "+0 ~2 -0");
  EXPECT_EQ(Sql("FROM t WHERE id BETWEEN 1 AND 4 ORDER BY id"), "1,0,1;2,0,0;3,0,0;4,1,-9");
}

TEST_P(UpsertTest, AppliesChangeRowsInSequence) {
  EXPECT_EQ(
      Apply(
          {.keys = {"id"}, .takes_change_rows = true},
          "FROM (VALUES (1, 5, 5, 'insert', 2), (1, 0, 0, 'delete', 1), (2, 0, 0, "
          "'update_preimage', 1), "
          "(-1, 0, 0, 'insert', 1), (-1, 0, 0, 'delete', 2)) v(id, a, b, _change_type, _sequence)"),
      "+0 ~1 -1");
  EXPECT_EQ(Sql("FROM t WHERE id < 3 ORDER BY id"), "0,0,0;1,5,5");
}

TEST_P(UpsertTest, ALostRaceLeavesNoFiles) {
  const auto listing = [&] { return storage.List(Path("t"), ""); };
  const std::string query = "SELECT 1 AS id, 1 AS a, 1 AS b";
  std::vector<std::string> before;
  {
    Change change(session, Table("t")->table());
    const auto rival = change.table()->Begin(change.base());
    rival->Remove(change.base()->files()[0], true);
    rival->Commit({}, nullptr);
    before = listing();
    const UpsertRule rule{.keys = {"id"}};
    Upsert(change, rule, UpsertBatch(change, rule, session.Describe(query), query));
    EXPECT_THROW(change.Commit({}), lake::ConflictError);
  }
  EXPECT_EQ(listing(), before);
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutDeletionVectors, UpsertTest, ::testing::Bool());

}  // namespace
}  // namespace silt::table
