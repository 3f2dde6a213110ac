#include "delta/deletion_vector.h"
#include "delta/features.h"
#include "delta/log_files.h"
#include "lake/properties.h"
#include "schema/statistics.h"
#include "support/fixtures.h"

namespace silt::delta {
namespace {

using DeletionVectorTest = testing::FolderTest;

std::vector<uint32_t> Members(const schema::RowSet& rows) {
  std::vector<uint32_t> members(64);
  members.resize(rows.Select(0, members.size(), members.data()));
  return members;
}

// The two examples of the protocol.
TEST_F(DeletionVectorTest, ReadsTheProtocolsExamples) {
  const schema::DataFile file{
      .deletion_vector = schema::DeletionVector{
          "i", "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L", {}, 40, 6}};
  EXPECT_EQ(Members(ReadDeletedRows(storage, folder, file)),
            (std::vector<uint32_t>{3, 4, 7, 11, 18, 29}));
  EXPECT_EQ(DeletionVectorLocation("/t", {"u", "ab^-aqEH.-t@S}K{vb[*k^"}),
            "/t/ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin");
}

TEST_F(DeletionVectorTest, RoundTripsAndNoticesDamage) {
  schema::RowSet rows;
  rows.Add(5);
  rows.Add(uint64_t{1} << 40U);
  DeletionVectorWriter writer(storage, folder);
  writer.Add(schema::RowSet());
  const schema::DataFile file{.deletion_vector = writer.Add(rows)};
  writer.Finish();
  EXPECT_EQ(ReadDeletedRows(storage, folder, file).Serialize(), rows.Serialize());

  const std::string path = *DeletionVectorLocation(folder, *file.deletion_vector);
  std::string bytes = storage.ReadAll(path);
  bytes[bytes.size() - 5] ^= 1;
  storage.Replace(path, bytes);
  EXPECT_ERROR(ReadDeletedRows(storage, folder, file), "checksum");
}

TEST(Statistics, KeepEveryDigit) {
  const std::string json = R"({"numRecords":2,"minValues":{"s":{"d":899999999999999999.10}},)"
                           R"("maxValues":{"t":"z"},"nullCount":{"t":1},"tightBounds":false})";
  EXPECT_EQ(schema::Statistics::Parse(json).ToJson(), json);
  EXPECT_FALSE(schema::Statistics::Parse(R"({"numRecords":2,"minValues":{"x":NaN}})").row_count);
}

TEST(Actions, ANumberThatDoesNotFitIsDamage) {
  const auto version = [](std::string_view number) {
    return ParseActions(fmt::format(R"({{"txn":{{"appId":"a","version":{}}}}})", number), "log")
        .transactions.at(0)
        .version;
  };
  EXPECT_EQ(version("9223372036854775807"), INT64_MAX);
  EXPECT_EQ(version("-9223372036854775808"), INT64_MIN);
  for (const char* number : {"9223372036854775808", "1e79", "-1e19"}) {
    EXPECT_ERROR(version(number), "log:1: the Delta log is damaged: the number");
  }
  EXPECT_ERROR(
      ParseActions(R"({"protocol":{"minReaderVersion":4294967297,"minWriterVersion":2}})", "log"),
      "4294967297 is out of range");
}

TEST(Features, NewTablesGetTheLowestProtocol) {
  lake::Metadata metadata{.schema = {{"a", {schema::TypeId::kLong}}}};
  EXPECT_EQ(ProtocolFor(metadata, {}), (Protocol{1, 2}));
  metadata.configuration[lake::property::kChangeDataFeed] = "true";
  EXPECT_EQ(ProtocolFor(metadata, {}), (Protocol{1, 4}));
  metadata.schema[0].type = schema::DataType::Array({schema::TypeId::kTimestampNtz});
  EXPECT_EQ(ProtocolFor(metadata, {}),
            (Protocol{3, 7, {"timestampNtz"}, {"changeDataFeed", "timestampNtz"}}));
}

TEST(Features, AnUpgradeKeepsWhatTheOldVersionImplied) {
  lake::Metadata metadata{.configuration = {{lake::property::kDeletionVectors, "true"}}};
  EXPECT_EQ(ProtocolFor(metadata, Protocol{1, 2}).writer_features,
            (Features{"appendOnly", "deletionVectors", "invariants"}));
}

TEST(Features, UnknownOnesAreRefusedByName) {
  EXPECT_ERROR(CheckReadable(Protocol{3, 7, {"fromTheFuture"}}), "fromTheFuture");
  EXPECT_ERROR(CheckWritable(Protocol{1, 7, {}, {"icebergCompatV2"}}), "icebergCompatV2");
}

TEST(LogListing, IgnoresACheckpointWithAPartMissing) {
  const LogListing listing =
      LogListing::Of({CheckpointName(1), CommitName(2),
                      VersionPrefix(2) + ".checkpoint.0000000001.0000000002.parquet"});
  ASSERT_EQ(listing.checkpoints.size(), 1U);
  EXPECT_EQ(listing.checkpoints[0].version, 1);
  EXPECT_EQ(listing.LatestVersion(), 2);
}

}  // namespace
}  // namespace silt::delta
