#include "support/fixtures.h"

namespace silt::engine {
namespace {

// Three files, with the ids 0 to 9, 10 to 19 and 20 to 29.
class ScanTest : public testing::SessionTest {
 protected:
  ScanTest() {
    Sql("CREATE TABLE t (id INT, s STRUCT(x INT)) TBLPROPERTIES (delta.enableDeletionVectors = "
        "true)");
    for (const int first : {0, 10, 20}) {
      Sql(fmt::format("INSERT INTO t SELECT i, {{x: -i}} FROM range({}, {}) r(i)", first,
                      first + 10));
    }
  }

  // The result, then the number of files opened for it.
  std::string Counted(const std::string& sql) {
    const int64_t before = session.files_opened();
    const std::string rows = Sql(sql);
    return fmt::format("{} from {}", rows, session.files_opened() - before);
  }
};

TEST_F(ScanTest, SkipsFilesByFiltersAndJoins) {
  EXPECT_EQ(Counted("SELECT id FROM t WHERE id = 15"), "15 from 1");
  EXPECT_EQ(Counted("SELECT id FROM t WHERE s.x < -28"), "29 from 1");
  EXPECT_EQ(Counted("SELECT count(*) FROM t WHERE id IS NULL"), "0 from 0");
  EXPECT_EQ(Counted("SELECT sum(id) FROM t JOIN (VALUES (1), (29)) v(id) USING (id)"), "30 from 2");
}

TEST_F(ScanTest, DeletionVectorsStayWithTheirFilesAfterPruning) {
  Sql("DELETE FROM t WHERE id IN (3, 20, 22)");
  EXPECT_EQ(Sql("SELECT id, s.x FROM t WHERE id >= 20 ORDER BY id LIMIT 3"),
            "21,-21;23,-23;24,-24");
  EXPECT_EQ(Sql("SELECT count(*) FROM t"), "27");
}

TEST_F(ScanTest, FiltersSeeWidenedValues) {
  Sql("ALTER TABLE t SET TBLPROPERTIES (delta.enableTypeWidening = true); ALTER TABLE t ALTER id "
      "TYPE DOUBLE");
  EXPECT_EQ(Sql("SELECT count(*) FROM t WHERE id > 27.5"), "2");
  EXPECT_EQ(Sql("SELECT count(*) FROM t WHERE id = 4.4"), "0");
}

TEST_F(ScanTest, SurvivesThePlanBeingCopied) {
  EXPECT_EQ(Sql("WITH c AS NOT MATERIALIZED (FROM t) SELECT count(*) FROM c a JOIN c b ON a.id = "
                "b.id + 1"),
            "29");
}

TEST_F(ScanTest, ANanInAnEarlyRowGroupIsNotForgotten) {
  Sql("CREATE TABLE f AS SELECT if(i = 0, 'NaN'::DOUBLE, i) AS x FROM range(300000) r(i)");
  EXPECT_EQ(Table("f")->files().at(0).stats.find("299999"), std::string::npos);
  EXPECT_EQ(Sql("SELECT count(*) FROM f WHERE x > 1e9"), "1");
}

}  // namespace
}  // namespace silt::engine
