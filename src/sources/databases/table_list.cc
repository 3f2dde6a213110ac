#include "sources/databases/table_list.h"

#include <thread>

#include "base/hash.h"
#include "base/strings.h"
#include "sources/databases/abandoned_holds.h"
#include "sources/databases/client.h"
#include "storage/path.h"

namespace silt::sources::databases {
namespace {

Json ToJson(const TableList::Entries& entries) {
  Json json = Json::array();
  for (const auto& [name, entry] : entries) {
    json.push_back({{"name", name},
                    {"is_ordinary", entry.table.is_ordinary},
                    {"is_on_path", entry.table.is_on_path},
                    {"is_dropped", entry.is_dropped},
                    {"key", entry.table.key},
                    {"topic", entry.table.topic},
                    {"fault", entry.table.fault}});
  }
  return json;
}

class DroppedFeed final : public Feed {
 public:
  DroppedFeed(std::string summary, std::function<void()> let_go)
      : summary_(std::move(summary)), let_go_(std::move(let_go)) {}

  Pending Preview() override { return {.summary = summary_}; }
  std::optional<std::string> WhyNotRepeatable() override { return summary_; }
  bool Next() override {
    let_go_();
    return false;
  }
  std::optional<engine::Relation> Rows() override { return std::nullopt; }
  BatchEnd Finish(table::Change& /*change*/, table::Progress& /*progress*/) override { return {}; }
  std::string Close() override { return summary_; }

 private:
  std::string summary_;
  std::function<void()> let_go_;
};

class DroppedSource final : public Source {
 public:
  DroppedSource(std::unique_ptr<Source> source, std::string model, TableList list,
                std::vector<std::string> table)
      : source_(std::move(source)),
        model_(std::move(model)),
        list_(std::move(list)),
        table_(std::move(table)) {}

  SourceTraits traits() const override {
    return {.holds_database_log = source_->traits().holds_database_log, .is_dropped = true};
  }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return std::make_unique<DroppedFeed>(
        Join(table_, ".") + " was dropped from its database, and keeps its rows here",
        [this, &session = request.session, is_trial = request.is_trial] {
          if (!is_trial && HasHolds(session, model_)) {
            source_->Drop(session);
          }
        });
  }

  std::vector<std::string> Drop(engine::Session& /*session*/) const override {
    list_.Forget(table_);
    return {};
  }

 private:
  std::unique_ptr<Source> source_;
  std::string model_;
  TableList list_;
  std::vector<std::string> table_;
};

class FailingSource final : public Source {
 public:
  FailingSource(std::unique_ptr<Source> source, std::string message)
      : source_(std::move(source)), message_(std::move(message)) {}

  SourceTraits traits() const override {
    return {.holds_database_log = source_->traits().holds_database_log};
  }
  std::vector<std::string> Risks() const override { return {message_}; }
  std::unique_ptr<Feed> Open(const FeedRequest& /*request*/) const override {
    throw Error("{}", message_);
  }

 private:
  std::unique_ptr<Source> source_;
  std::string message_;
};

}  // namespace

Listing StartListing(const project::Connection& connection, const std::string& base_folder) {
  std::packaged_task task([connection, base_folder] {
    return FoundTables{Connect(connection.Resolve(), base_folder)->ListTables()};
  });
  Listing listing = task.get_future().share();
  std::thread(std::move(task)).detach();
  return listing;
}

// The search ends as soon as all have matched.
std::vector<std::string> UnmatchedColumns(const project::Connection& connection,
                                          const std::string& base_folder,
                                          const std::vector<std::vector<std::string>>& tables,
                                          std::vector<std::string> patterns) {
  const std::shared_ptr<Client> client = Connect(connection.Resolve(), base_folder);
  for (size_t i = 0; i < tables.size() && !patterns.empty(); ++i) {
    const Columns columns = client->DescribeTable(tables[i]).columns;
    std::erase_if(patterns, [&](const std::string& pattern) {
      return !Exclusions({pattern}, tables[i]).Among(columns).empty();
    });
  }
  return patterns;
}

TableList::TableList(storage::Storage& storage, const project::Config& project,
                     const project::TableSet& set)
    : storage_(storage) {
  const Json identity = {project.name, Lower(set.source().Find("connection")->Text()),
                         Lower(set.name_pattern()), set.source().place().file};
  path_ = storage::JoinPath(project.warehouse,
                            fmt::format("_silt/tables/{}.json", HashBytes(ToText(identity)).Hex()));
}

std::optional<TableList::Entries> TableList::Read() const {
  try {
    Entries entries;
    for (const Json& entry : Json::parse(storage_.ReadIfPresent(path_).value_or(""))) {
      const std::vector<std::string> name = entry.at("name");
      entries[name] = {{name, entry.at("is_ordinary"), entry.at("is_on_path"), entry.at("key"),
                        entry.at("topic"), entry.at("fault")},
                       entry.at("is_dropped")};
    }
    return entries;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

void TableList::Write(const Entries& entries) const {
  storage_.Replace(path_, ToText(ToJson(entries)));
}

void TableList::Forget(const std::vector<std::string>& table) const {
  if (auto entries = Read(); entries && entries->erase(table) > 0) {
    Write(*entries);
  }
}

std::string TableList::SurveyPath() const {
  return path_.substr(0, path_.rfind('.')) + ".survey.json";
}

std::string TableList::Digest(const Entries& entries) {
  return HashBytes(ToText(ToJson(entries))).Hex();
}

std::unique_ptr<Source> MakeDroppedSource(std::unique_ptr<Source> source, std::string model,
                                          TableList list, std::vector<std::string> table) {
  return std::make_unique<DroppedSource>(std::move(source), std::move(model), std::move(list),
                                         std::move(table));
}

std::unique_ptr<Source> MakeFailingSource(std::unique_ptr<Source> source, std::string message) {
  return std::make_unique<FailingSource>(std::move(source), std::move(message));
}

}  // namespace silt::sources::databases
