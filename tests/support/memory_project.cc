#include "support/memory_project.h"

#include "delta/format.h"

namespace silt::testing {
namespace {

constexpr const char* kMemoryFolder = "/in-memory";

class NumberedCatalog final : public lake::Catalog {
 public:
  NumberedCatalog(engine::Database& database, std::vector<lake::TableName>& names,
                  std::mutex& mutex)
      : format_(lake::MakeDeltaFormat(database)), names_(names), mutex_(mutex) {}

  lake::TablePtr Load(const lake::TableName& name) override {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(names_, [&](const lake::TableName& known) {
      return std::ranges::equal(known, name, EqualsIgnoreCase);
    });
    const auto number = found - names_.begin();
    if (found == names_.end()) {
      names_.push_back(name);
    }
    return LoadAt(fmt::format("{}/tables/{}", kMemoryFolder, number));
  }

  lake::TablePtr LoadAt(const std::string& root) override { return format_->Open(root); }

  std::vector<lake::TableName> List() override {
    std::unique_lock lock(mutex_);
    std::vector<lake::TableName> names = names_;
    lock.unlock();
    std::erase_if(names, [&](const auto& name) { return !Load(name)->LatestVersion(); });
    return names;
  }

  void Drop(const lake::TableName& name) override {
    const lake::TablePtr table = Load(name);
    table->storage().RemoveFolder(table->root());
  }

 private:
  std::unique_ptr<lake::Format> format_;
  std::vector<lake::TableName>& names_;
  std::mutex& mutex_;
};

}  // namespace

void MemoryProjectTest::Write(const std::string& path, std::string_view text) {
  storage->Replace(fmt::format("{}/{}", kMemoryFolder, path), text);
}

void MemoryProjectTest::Model(const std::string& name, const std::string& options,
                              const std::string& query) {
  Write("models/" + name + ".sql", fmt::format("MODEL (name {}, {});\n{}", name, options, query));
}

std::unique_ptr<run::Workspace> MemoryProjectTest::Open() {
  run::WorkspaceOptions options{.folder = kMemoryFolder};
  options.database.now_micros = TimeZone().Resolve(ParseIsoTime(now).value());
  options.make_catalog = [this](engine::Database& database) {
    return std::make_unique<NumberedCatalog>(database, names_, names_mutex_);
  };
  return std::make_unique<run::Workspace>(storage, options);
}

std::string MemoryProjectTest::Sql(const std::string& script) {
  return RunScript(Open()->session(), script);
}

std::vector<run::ModelResult> MemoryProjectTest::RunModels(const run::RunRequest& request) {
  run::RunObserver quiet;
  return run::Runner(*Open(), request, quiet).Run();
}

run::ModelResult MemoryProjectTest::TryRun(const run::RunRequest& request) {
  return RunModels(request).back();
}

run::ModelResult MemoryProjectTest::Run(const run::RunRequest& request) {
  const std::vector<run::ModelResult> results = RunModels(request);
  for (const run::ModelResult& result : results) {
    EXPECT_EQ(result.error, "") << result.model;
  }
  return results.back();
}

}  // namespace silt::testing
