#include <thread>

#include "storage/path.h"
#include "storage/pattern.h"
#include "support/fixtures.h"

namespace silt::storage {
namespace {

class StorageTest : public testing::FolderTest {
 protected:
  std::string Found(const std::string& pattern) {
    std::set<std::string> paths;
    Pattern(storage, folder, pattern)
        .Find([](std::string_view name) { return !name.starts_with('_'); },
              [&](std::string_view path, const FileInfo& /*info*/) { paths.emplace(path); });
    return Join({paths.begin(), paths.end()}, " ");
  }
};

TEST_F(StorageTest, OneOfRacingPutsWinsAndLeavesNothingElse) {
  std::atomic<int> winners = 0;
  {
    std::vector<std::jthread> writers(8);
    for (std::jthread& writer : writers) {
      writer =
          std::jthread([&] { winners += storage.PutIfAbsent(Path("log/0"), NewId()) ? 1 : 0; });
    }
  }
  EXPECT_EQ(winners, 1);
  EXPECT_EQ(storage.List(Path("log"), ""), std::vector<std::string>{"0"});
}

TEST_F(StorageTest, LockIsHeldUntilDestroyed) {
  auto lock = storage.TryLock(Path("lock"));
  EXPECT_EQ(storage.TryLock(Path("lock")), nullptr);
  lock.reset();
  EXPECT_NE(storage.TryLock(Path("lock")), nullptr);
}

TEST_F(StorageTest, TellsMissingFromShort) {
  Write("f", "abc");
  EXPECT_THROW(storage.Open(Path("g")), NotFoundError);
  EXPECT_ERROR(storage.Open(Path("f"))->ReadString(1, 3), "ends early");
  EXPECT_TRUE(storage.List(Path("none"), "").empty());
}

TEST_F(StorageTest, PatternsPickFilesAndFolders) {
  for (const char* name :
       {"in/a.csv", "in/b.json", "in/x/c.csv", "in/x/y/d.csv", "in/_t/e.csv", "[1]/f"}) {
    Write(name, "x");
  }
  EXPECT_EQ(Found("in"), "a.csv b.json x/c.csv x/y/d.csv");
  EXPECT_EQ(Found("in/*.{csv,json}"), "a.csv b.json");
  EXPECT_EQ(Found("in/**/*.csv"), "a.csv x/c.csv x/y/d.csv");
  EXPECT_EQ(Found("in/?"), "x/c.csv x/y/d.csv");
  EXPECT_EQ(Found("in/a.csv"), "a.csv");
  EXPECT_EQ(Found("[1]"), "f");
}

TEST_F(StorageTest, WalkFollowsLinksButNoLoop) {
  Write("in/a", "x");
  Write("other/b", "x");
  std::filesystem::create_directory_symlink(Path("other"), Path("in/link"));
  std::filesystem::create_directory_symlink(Path("in"), Path("in/loop"));
  EXPECT_EQ(Found("in"), "a link/b");
}

TEST(Path, ResolvesAndDecodesOnce) {
  EXPECT_EQ(Resolve("/a/b", "../c/"), "/a/c");
  EXPECT_EQ(Resolve("/a", "file:///x"), "/x");
  EXPECT_EQ(PercentDecode(PercentEncode("x%41 ö", "")), "x%41 ö");
  EXPECT_EQ(PercentDecode("100%"), "100%");
}

}  // namespace
}  // namespace silt::storage
