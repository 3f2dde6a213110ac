#include "support/memory_project.h"

namespace silt::kinds {
namespace {

class KindTest : public testing::MemoryProjectTest {
 protected:
  KindTest() { Sql("CREATE TABLE raw (id INT, seq INT, v TEXT)"); }

  void Define(const std::string& kind) {
    Model("m", "source STREAM (table raw), kind " + kind, "FROM @source");
  }
  // Has the rows go through the model as one batch.
  table::RowCounts Apply(const std::string& rows) {
    Sql("INSERT INTO raw VALUES " + rows);
    return Run().rows;
  }
  std::string Rows(const std::string& columns = "*") {
    return Sql("SELECT " + columns + " FROM m ORDER BY ALL");
  }
};

TEST_F(KindTest, AUniqueKeyKeepsTheNewestRowOfEachKey) {
  Define("INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by seq, delete_when v IS NULL)");
  Apply("(1, 1, 'a'), (1, 3, 'b'), (2, 1, 'c'), (3, 1, 'd')");
  const table::RowCounts counts = Apply("(1, 2, 'old'), (2, 2, 'e'), (3, 2, NULL), (4, 1, 'f')");
  EXPECT_EQ(Rows(), "1,3,b;2,2,e;4,1,f");
  EXPECT_EQ(std::tuple(counts.inserted, counts.updated, counts.deleted), std::tuple(1, 1, 1));
}

TEST_F(KindTest, APartitionIsReplacedWholeAndTheOthersStay) {
  Define("INCREMENTAL_BY_PARTITION, partitioned_by (id)");
  Apply("(1, 1, 'a'), (1, 2, 'b'), (2, 1, 'c')");
  Apply("(1, 3, 'd')");
  EXPECT_EQ(Rows(), "1,3,d;2,1,c");
}

TEST_F(KindTest, ADeletedKeyIsNotBroughtBackByAnOlderEvent) {
  Define("APPLY_CHANGES (keys id, sequence_by seq, delete_when v IS NULL)");
  Apply("(1, 5, NULL), (2, 1, 'a')");
  Apply("(1, 4, 'late')");
  EXPECT_EQ(Rows(), "2,1,a");
}

TEST_F(KindTest, ALateEventTakesItsPlaceInAHistory) {
  Define("APPLY_CHANGES (keys id, sequence_by seq, scd_type 2)");
  Apply("(1, 1, 'a'), (1, 9, 'c')");
  Apply("(1, 5, 'b')");
  EXPECT_EQ(Rows("v, __START_AT, __END_AT"), "a,1,5;b,5,9;c,9,");
}

TEST_F(KindTest, OnlyAChangeOfATrackedColumnBeginsAVersion) {
  Define("SCD_TYPE_2_BY_COLUMN (unique_key id, columns (v))");
  Apply("(1, 1, 'a'), (2, 1, 'b')");
  now = "2024-01-11 00:00:00";
  Apply("(1, 2, 'a'), (2, 2, 'c')");
  EXPECT_EQ(Rows("id, v, valid_to::DATE"), "1,a,;2,b,2024-01-11;2,c,");
}

TEST_F(KindTest, ANewTypeAndItsRowsComeInOneCommit) {
  Define("APPEND");
  Apply("(1, 1, 'a')");
  Model("m", "source STREAM (table raw), kind APPEND, on_schema_change sync",
        "SELECT id::TEXT || 'x' AS id, v FROM @source");
  Sql("INSERT INTO raw VALUES (2, 1, 'b')");
  EXPECT_EQ(Run().version, 1);
  EXPECT_EQ(Rows(), "1,a;2x,b");
}

}  // namespace
}  // namespace silt::kinds
