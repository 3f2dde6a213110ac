#include "catalogs/federation.h"

#include <mutex>

#include "base/strings.h"
#include "delta/format.h"
#include "storage/path.h"

namespace silt::catalogs {
namespace {

class Federation final : public lake::Catalog {
 public:
  Federation(std::unique_ptr<lake::Catalog> own, const Remotes& remotes, engine::Database& database)
      : own_(std::move(own)),
        remotes_(remotes),
        database_(database),
        delta_(lake::MakeDeltaFormat(database)) {}

  lake::TablePtr Load(const lake::TableName& name) override {
    if (Remote* remote = RemoteOf(name)) {
      return LoadRemote(*remote, name);
    }
    if (name.size() != 2 || !EqualsIgnoreCase(name[0], "iceberg")) {
      return own_->Load(name);
    }
    // The warehouse may have a schema of that name.
    const std::string path = storage::Resolve(database_.options().base_folder, name[1]);
    if (!engine::IsPathName(name)) {
      lake::TablePtr table = own_->Load(name);
      if (table->LatestVersion() ||
          !database_.storage().Stat(storage::JoinPath(path, lake::kIcebergFolder))) {
        return table;
      }
    }
    const lake::TablePtr known = Kept(path);
    return known ? known : Keep(path, lake::OpenIcebergTable(database_, path));
  }

  lake::TablePtr LoadAt(const std::string& root) override { return own_->LoadAt(root); }
  std::vector<lake::TableName> List() override { return own_->List(); }

  std::vector<lake::TableName> ListOutside(const lake::TableName& schema) override {
    std::vector<lake::TableName> names;
    if (Remote* remote = schema.size() == 2 ? remotes_.Find(schema[0]) : nullptr) {
      for (const std::string& table : remote->ListTables(schema[1])) {
        names.push_back({schema[0], schema[1], table});
      }
    }
    return names;
  }

  void Drop(const lake::TableName& name) override {
    if (RemoteOf(name) != nullptr) {
      throw Error("silt drops no table through a catalog. Drop {} there.", Join(name, "."));
    }
    own_->Drop(name);
  }

 private:
  Remote* RemoteOf(const lake::TableName& name) const {
    return name.size() == 3 ? remotes_.Find(name[0]) : nullptr;
  }

  lake::TablePtr LoadRemote(Remote& remote, const lake::TableName& name) try {
    const std::string label = Join(name, ".");
    if (lake::TablePtr known = Kept(label)) {
      return known;
    }
    const auto [table, can_be_kept] = remote.Open({{name[1]}, name[2]}, {database_, *delta_});
    if (!table) {
      return lake::OpenIcebergTable(database_, label, [] { return std::nullopt; });
    }
    return can_be_kept ? Keep(label, table) : table;
  } catch (const Json::exception& error) {
    throw Error("the catalog {} has given a reply that silt does not understand: {}", name[0],
                error.what());
  }

  lake::TablePtr Kept(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    return kept_.contains(key) ? kept_[key] : nullptr;
  }

  lake::TablePtr Keep(const std::string& key, lake::TablePtr table) {
    const std::scoped_lock lock(mutex_);
    return kept_.try_emplace(key, std::move(table)).first->second;
  }

  std::unique_ptr<lake::Catalog> own_;
  const Remotes& remotes_;
  engine::Database& database_;
  std::unique_ptr<lake::Format> delta_;
  std::mutex mutex_;
  // These remember what they have read, and a snapshot's files are known only to its own table.
  std::map<std::string, lake::TablePtr> kept_;
};

}  // namespace

std::unique_ptr<lake::Catalog> Federate(std::unique_ptr<lake::Catalog> own, const Remotes& remotes,
                                        engine::Database& database) {
  return std::make_unique<Federation>(std::move(own), remotes, database);
}

}  // namespace silt::catalogs
