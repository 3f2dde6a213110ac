#include "support/memory_project.h"
#include "views/translate.h"

namespace silt::views {
namespace {

class ViewTest : public testing::MemoryProjectTest {
 protected:
  ViewTest() {
    Sql("CREATE TABLE orders AS SELECT i AS id, i % 3 AS customer, i * 10 AS amount FROM range(9) "
        "r(i); CREATE TABLE customers AS SELECT i AS customer, 'r' || i % 2 AS region FROM "
        "range(3) r(i)");
  }

  int64_t CountNodes(const std::string& query, Node::Kind kind) {
    const auto workspace = Open();
    const Plan plan = Translate(workspace->session(), query);
    return std::ranges::count(plan.order, kind, &Node::kind);
  }
};

TEST_F(ViewTest, AChainOfInnerJoinsIsOneOperator) {
  const std::string query =
      "SELECT a.id FROM orders a JOIN customers USING (customer) JOIN orders b ON a.id = b.amount";
  EXPECT_EQ(CountNodes(query, Node::Kind::kJoin), 1);
  EXPECT_EQ(CountNodes(query, Node::Kind::kScan), 3);
}

TEST_F(ViewTest, ASubqueryAfterExistsIsASideJoin) {
  EXPECT_EQ(CountNodes("SELECT id FROM orders o WHERE NOT EXISTS (FROM customers c WHERE "
                       "c.customer = o.id)",
                       Node::Kind::kSideJoin),
            1);
}

TEST_F(ViewTest, NoChangesAreDerivedFromARandomValue) {
  EXPECT_ERROR(CountNodes("SELECT id, random() FROM orders", Node::Kind::kScan), "random");
}

TEST_F(ViewTest, ARefreshWritesOnlyTheGroupsThatAChangeReaches) {
  Model("m", "kind MATERIALIZED_VIEW (refresh incremental)",
        "SELECT region, sum(amount) AS total FROM orders JOIN customers USING (customer) GROUP BY "
        "region");
  Run();
  Sql("UPDATE orders SET amount = 11 WHERE id = 1");
  const run::ModelResult result = Run();
  EXPECT_FALSE(result.is_full);
  EXPECT_EQ(result.rows.written(), 1);
  EXPECT_EQ(Sql("FROM m ORDER BY ALL"), "r0,240;r1,121");
  Sql("UPDATE customers SET region = 'r0'");
  EXPECT_FALSE(Run().is_full);
  EXPECT_EQ(Sql("FROM m"), "r0,361");
}

TEST_F(ViewTest, AMinimumIsFoundAgainWhenItsRowGoes) {
  Model("m", "kind MATERIALIZED_VIEW (refresh incremental)", "SELECT min(amount) AS n FROM orders");
  Run();
  Sql("DELETE FROM orders WHERE id < 2");
  EXPECT_FALSE(Run().is_full);
  EXPECT_EQ(Sql("FROM m"), "20");
}

}  // namespace
}  // namespace silt::views
