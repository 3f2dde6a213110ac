#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "base/ids.h"
#include "base/strings.h"
#include "engine/engine.h"
#include "statements/session.h"
#include "support/faulty_storage.h"

// Expects `statement` to throw a silt::Error whose message holds `part`.
#define EXPECT_ERROR(statement, part) \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, ::silt::testing::MessageOf([&] { statement; }))

namespace silt::testing {

inline std::string MessageOf(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

// Rows as "1,a;2,".
inline std::string Show(const std::vector<engine::Row>& rows) {
  std::vector<std::string> lines;
  for (const engine::Row& row : rows) {
    std::vector<std::string> values;
    for (const auto& value : row) {
      values.push_back(value.value_or(""));
    }
    lines.push_back(Join(values, ","));
  }
  return Join(lines, ";");
}

class FolderTest : public ::testing::Test {
 protected:
  ~FolderTest() override { std::filesystem::remove_all(folder); }

  std::string Path(const std::string& name) const { return folder + "/" + name; }
  void Write(const std::string& name, std::string_view bytes) {
    storage.Replace(Path(name), bytes);
  }

  const std::string folder = std::filesystem::temp_directory_path() / ("silt-test-" + NewId());
  FaultyStorage storage;
};

class EngineTest : public FolderTest {
 protected:
  EngineTest() { statements::DefineFunctions(engine); }

  // Runs statements, and shows the rows of the last.
  std::string Sql(const std::string& script);
  delta::SnapshotPtr Table(const std::string& name) {
    engine.warehouse().Refresh();
    return engine.warehouse().Require({name});
  }

  engine::Engine engine{storage, {.warehouse = folder, .base_folder = folder}};
  statements::Session session{engine};
};

}  // namespace silt::testing
