#include "delta/transaction.h"

#include "delta/checkpoint.h"
#include "delta/checkpoint_codec.h"
#include "support/fixtures.h"

namespace silt::delta {
namespace {

class TransactionTest : public testing::SessionTest {
 protected:
  using Fault = testing::FaultyStorage::Fault;

  TransactionTest() {
    Transaction create(log, nullptr);
    create.SetMetadata({.id = "id", .schema = {{"a", {schema::TypeId::kLong}}}}, nullptr);
    create.Add({.path = "a%20b"});
    base = create.Commit({"CREATE"}, nullptr);
  }

  Transaction Adding(const std::string& path) const {
    Transaction transaction(log, base);
    transaction.Add({.path = path});
    return transaction;
  }

  std::string Paths() const {
    const SnapshotPtr latest = log.Latest();
    std::string paths;
    for (const schema::DataFile& file : latest->files()) {
      paths += file.path + " ";
    }
    return paths;
  }

  std::unique_ptr<CheckpointCodec> codec = MakeCheckpointCodec(database);
  Log log{storage, *codec, Path("t")};
  lake::SnapshotPtr base;
};

TEST_F(TransactionTest, MovesPastACommitThatItDidNotDependOn) {
  Adding("x").Commit({}, nullptr);
  const auto reads_only_y = [](const schema::DataFile& file) { return file.path == "y"; };
  EXPECT_EQ(Adding("z").Commit({}, reads_only_y)->files().size(), 3U);
  EXPECT_THROW(Adding("w").Commit({}, lake::AnyFile), lake::ConflictError);
  EXPECT_EQ(Paths(), "a%20b x z ");
}

TEST_F(TransactionTest, TwoRunsOfOneBatchConflict) {
  Transaction first = Adding("x");
  Transaction second = Adding("y");
  first.SetAppVersion("app", 1);
  second.SetAppVersion("app", 2);
  first.Commit({}, nullptr);
  EXPECT_THROW(second.Commit({}, nullptr), lake::ConflictError);
  EXPECT_EQ(log.TransactionVersion("app", 1), 1);
}

TEST_F(TransactionTest, RemovesMatchHoweverThePathIsSpelled) {
  Transaction first(log, base);
  Transaction second(log, base);
  first.Remove({.path = "file://" + log.root() + "/a b"}, true);
  second.Remove(base->files()[0], false);
  first.Commit({}, nullptr);
  EXPECT_EQ(Paths(), "");
  EXPECT_THROW(second.Commit({}, nullptr), lake::ConflictError);
}

TEST_F(TransactionTest, ALostReplyIsNotCommittedTwice) {
  storage.plan = [](const std::string& /*path*/) { return Fault::kReplyLost; };
  EXPECT_EQ(Adding("x").Commit({}, nullptr)->version(), 1);
  EXPECT_EQ(log.Latest()->version(), 1);
}

TEST_F(TransactionTest, AFailingStoreGivesAnUnknownOutcome) {
  storage.plan = [](const std::string& /*path*/) { return Fault::kRefused; };
  EXPECT_THROW(Adding("x").Commit({}, nullptr), lake::CommitUnknownError);
}

TEST_F(TransactionTest, DoesNotCommitIntoATableThatWasDropped) {
  storage.RemoveFolder(log.root());
  EXPECT_THROW(Adding("x").Commit({}, nullptr), lake::ConflictError);
}

TEST_F(TransactionTest, ACheckpointHoldsAllThatTheCommitsDid) {
  Transaction transaction = Adding("x");
  transaction.SetAppVersion("app", INT64_MAX);
  transaction.Remove(base->files()[0], true);
  WriteCheckpoint(Snapshot::Of(*transaction.Commit({}, nullptr)), true);
  storage.Remove(log.PathOf(CommitName(0)));
  storage.Remove(log.PathOf(CommitName(1)));
  EXPECT_EQ(Paths(), "x ");
  EXPECT_EQ(log.Latest()->ReadTombstones().size(), 1U);
  EXPECT_EQ(log.TransactionVersion("app", 1), INT64_MAX);
}

}  // namespace
}  // namespace silt::delta
