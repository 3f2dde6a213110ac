#include "fuzz/targets.h"
#include "support/fixtures.h"

namespace silt::testing {
namespace {

// Each file once made the parser that its folder is named after crash, hang or throw something
// unexpected.
TEST(FuzzTest, NoFindingComesBack) {
  namespace fs = std::filesystem;
  int count = 0;
  for (const fs::path& folder : fs::directory_iterator("tests/fuzz/findings")) {
    for (const fs::path& file : fs::directory_iterator(folder)) {
      const std::string bytes = storage::MakeLocalStorage()->ReadAll(file);
      EXPECT_NO_THROW(Fuzz(folder.filename().string(), bytes)) << file;
      ++count;
    }
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace silt::testing
