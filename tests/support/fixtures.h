#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "base/ids.h"
#include "base/strings.h"
#include "engine/session.h"
#include "run/workspace.h"
#include "statements/executor.h"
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

// For a workspace that the storage outlives.
inline std::shared_ptr<storage::Storage> Borrowed(storage::Storage& storage) {
  return {std::shared_ptr<void>(), &storage};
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

// Runs statements, and shows the rows of the last.
std::string RunScript(engine::Session& session, const std::string& script);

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

class SessionTest : public FolderTest {
 protected:
  SessionTest() { statements::DefineFunctions(database); }

  std::string Sql(const std::string& script) { return RunScript(session, script); }
  lake::SnapshotPtr Table(const std::string& name) {
    session.warehouse().Refresh();
    return session.warehouse().Require({name});
  }

  engine::Database database{
      storage, {.warehouse = folder, .base_folder = folder}, run::MakeWarehouseCatalog};
  engine::Session session{database};
};

}  // namespace silt::testing
