#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "engine/session.h"

namespace silt::sources::databases {

class Postgres;

// Planning a question to Postgres's catalog takes far longer than answering it. So one that is
// asked about one table of a run is answered for all of them. Threads may share it.
class CatalogBatch {
 public:
  // The tables are as in SQL.
  CatalogBatch(Postgres& server, const std::vector<std::string>& tables);

  // As Postgres::AskCatalog. Nothing if the subject is none of its tables.
  std::optional<std::vector<engine::Row>> Ask(Postgres& server, const std::string& question,
                                              const std::string& subject);

 private:
  using Answers = std::map<std::string, std::vector<engine::Row>>;  // By subject.

  std::set<std::string> names_;
  std::set<std::string> oids_;
  std::mutex mutex_;
  std::map<std::string, Answers> answers_;  // By question.
};

// A question for the oid, the schema and the name of a table that is given as in SQL.
inline constexpr const char* kFindTable =
    "SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE c.oid = coalesce(to_regclass($1), to_regclass(translate($1, "
    "'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz')))";

}  // namespace silt::sources::databases
