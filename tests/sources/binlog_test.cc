#include "sources/databases/binlog_events.h"
#include "support/fixtures.h"

namespace silt::sources::databases {
namespace {

using Effect = BinlogStatement::Effect;
using namespace std::string_literals;

Effect EffectOf(std::string_view sql, std::string_view session = "shop") {
  return BinlogStatement(sql, {session}).EffectOn({"shop", "2024_t"});
}

TEST(BinlogStatement, FindsItsTableThroughCommentsAndQuotes) {
  for (const char* sql :
       {"TRUNCATE 2024_t", "# it's time\nTRUNCATE TABLE `shop` . `2024_t`", "-- a\ntruncate 2024_t",
        "/*!50001 TRUNCATE*/ /* other */ TABLE shop.2024_t", "/*!TRUNCATE 2024_t*/"}) {
    EXPECT_EQ(EffectOf(sql), Effect::kTruncates) << sql;
  }
  for (const char* sql : {"TRUNCATE 2024_t2", "TRUNCATE other.2024_t", "TRUNCATE 2024_t.a",
                          "TRUNCATE a /* 2024_t */", "TRUNCATE 2024_T"}) {
    EXPECT_EQ(EffectOf(sql), Effect::kNone) << sql;
  }
}

TEST(BinlogStatement, IsHarmlessOnlyIfKnownToBe) {
  for (const char* sql :
       {"ALTER TABLE 2024_t ADD a INT NULL DEFAULT NULL, ADD KEY k (a, b), ALGORITHM = INSTANT",
        "ALTER TABLE 2024_t ENGINE = InnoDB", "ALTER TABLE 2024_t ALTER a SET DEFAULT 'drop, a'",
        "ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES 2024_t (id)", "DROP TEMPORARY TABLE 2024_t",
        "CREATE TABLE a LIKE 2024_t", "GRANT SELECT ON 2024_t TO a", "DROP DATABASE other"}) {
    EXPECT_EQ(EffectOf(sql), Effect::kNone) << sql;
  }
  for (const char* sql :
       {"ALTER TABLE 2024_t COMMENT 'a' ENGINE BLACKHOLE",
        "ALTER TABLE 2024_t ADD (a INT NOT NULL)",
        "ALTER TABLE 2024_t ADD KEY (a), DISCARD TABLESPACE", "ALTER TABLE a RENAME 2024_t",
        "ALTER TABLE 2024_t SOMETHING NEW", "DROP TABLE a, 2024_t", "DROP SCHEMA shop",
        "REPAIR TABLE 2024_t", "SELECT f()", "WITH a AS (SELECT 1) DELETE FROM b"}) {
    EXPECT_EQ(EffectOf(sql), Effect::kUnknown) << sql;
  }
  EXPECT_EQ(EffectOf("INSERT INTO heartbeat VALUES ('shop')", "mysql"), Effect::kNone);
  EXPECT_EQ(EffectOf("UPDATE shop.a SET b = 1", "mysql"), Effect::kUnknown);
}

class BinlogEvents : public testing::SessionTest {
 protected:
  void Decode(char type, const std::string& body) {
    decoder.Decode(std::string(4, '\0') + type + std::string(14, '\0') + body);
  }
  void Replay() { BinlogReplay({segment}, 0, {}).Read({"binlog.000002", 4}, changes); }

  std::shared_ptr<BinlogSegment> segment = std::make_shared<BinlogSegment>();
  BinlogRouter router{session,
                      {{{"d", "t"}}},
                      {.describe = [](const auto&) { return std::vector<DescribedColumn>(); }},
                      *segment};
  BinlogDecoder decoder{router};
  ChangeBuffer changes{session, 0};
};

// Servers from 8.3 on cannot write them.
TEST_F(BinlogEvents, ReadsRowEventsOfVersionOne) {
  const std::string table_id = "\7\0\0\0\0\0\0\0"s;
  Decode(19, table_id + "\1d\0\1t\0\1\1\0\0\4\3\2id"s);
  Decode(23, table_id + "\1\1\0\5"s);
  Decode(24, table_id + "\1\1\1\0\5\0\6"s);
  Decode(25, table_id + "\1\1\0\6"s);
  Replay();
  std::string lines;
  ASSERT_TRUE(changes.segments.at(0).lines->Get(0, lines));
  EXPECT_EQ(lines, "5\tinsert\t2\n5\tupdate_preimage\t4\n6\tupdate_postimage\t4\n6\tdelete\t6\n");
  EXPECT_FALSE(changes.gap);
}

TEST_F(BinlogEvents, AnUnknownEventIsAGap) {
  Decode(99, "");
  Replay();
  EXPECT_TRUE(changes.is_spoiled());
}

TEST(GtidSet, JoinsRangesAndKeepsTagsApart) {
  GtidSet gtids("A:1-3:7:night:2,\nb:5");
  gtids.Add("a", 4, 6);
  EXPECT_EQ(gtids.Text(), "a:1-7,a:night:2-2,b:5-5");
  EXPECT_EQ(GtidSet(gtids.Text()).Text(), gtids.Text());
  EXPECT_TRUE(gtids.Has(GtidSet("a:2-7,b:5")));
  EXPECT_FALSE(gtids.Has(GtidSet("a:night:1")));
  EXPECT_FALSE(gtids.SharesSource(GtidSet("c:1")));
  EXPECT_THROW(GtidSet("a:3-1"), Error);
}

}  // namespace
}  // namespace silt::sources::databases
