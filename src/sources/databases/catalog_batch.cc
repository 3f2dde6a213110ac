#include "sources/databases/catalog_batch.h"

#include "base/strings.h"
#include "sources/databases/postgres.h"

namespace silt::sources::databases {

CatalogBatch::CatalogBatch(Postgres& server, const std::vector<std::string>& tables)
    : names_(tables.begin(), tables.end()) {
  for (const std::string& name : names_) {
    for (const engine::Row& row : Ask(server, kFindTable, name).value_or(Answers::mapped_type())) {
      oids_.insert(*row[0]);
    }
  }
}

std::optional<std::vector<engine::Row>> CatalogBatch::Ask(Postgres& server,
                                                          const std::string& question,
                                                          const std::string& subject) {
  const std::set<std::string>& subjects = names_.contains(subject) ? names_ : oids_;
  const std::scoped_lock lock(mutex_);
  if (subjects.contains(subject) && !answers_.contains(question)) {
    std::vector<std::string> literals;
    std::ranges::transform(subjects, std::back_inserter(literals), Postgres::Literal);
    Answers answers;
    try {
      for (engine::Row& row : server.Query(fmt::format(
               "SET LOCAL jit = off; SELECT answer.*, subject FROM unnest(ARRAY[{}]) subject, "
               "LATERAL ({} OFFSET 0) answer",
               Join(literals, ", "), ReplaceAll(question, "$1", "subject")))) {
        std::vector<engine::Row>& rows = answers[*row.back()];
        row.pop_back();
        rows.push_back(std::move(row));
      }
      for (const std::string& each : subjects) {
        answers[each];
      }
    } catch (const PostgresError&) {
      answers.clear();  // It may be the fault of one table, so each asks for itself.
    }
    answers_[question] = std::move(answers);
  }
  const auto answers = answers_.find(question);
  return answers != answers_.end() && answers->second.contains(subject)
             ? std::optional(answers->second[subject])
             : std::nullopt;
}

}  // namespace silt::sources::databases
