#include "run/table_sets.h"

#include "base/log.h"
#include "base/strings.h"
#include "run/make_step.h"

namespace silt::run {

using sources::databases::TableList;

namespace {

// Its model shows the file's mistakes whatever tables there are, and what keeps it from having any.
project::ListedTable StandInTable() {
  return {.name = {"{schema}", "{table}"}};
}

std::chrono::seconds PatienceWith(bool has_list) {
  return std::chrono::seconds(has_list ? 5 : 60);
}

}  // namespace

void WarnOfUnmatchedExclusions(const project::Config& config, const project::Clause& source,
                               const std::vector<std::vector<std::string>>& tables) {
  const project::Option* option = source.Find("exclude_columns");
  if (option == nullptr || tables.empty()) {
    return;
  }
  try {
    for (const std::string& pattern : sources::databases::UnmatchedColumns(
             sources::FindConnection(*source.Find("connection"),
                                     {.connections = config.connections}),
             config.folder, tables, option->Patterns())) {
      Warn(fmt::format("{}: {} in exclude_columns matches no column, so it keeps nothing out",
                       option->place().ToString(), pattern));
    }
  } catch (const Error&) {
    return;  // The table's own model reports it.
  }
}

ExpandedSet::ExpandedSet(storage::Storage& storage, const project::Config& config,
                         const project::Library& library, project::TableSet set, std::string text,
                         TableLookup lookup)
    : storage_(storage),
      set_(std::move(set)),
      text_(std::move(text)),
      lookup_(lookup),
      connection_(sources::FindConnection(*set_.source().Find("connection"),
                                          {.connections = config.connections})),
      folder_(config.folder),
      list_(storage, config, set_) {
  if (set_.reads_events()) {
    surveyor_ = MakeStepFor(StandInTable(), library).source;
  }
  if (lookup != TableLookup::kLastKnown) {
    // A run must see all messages, and other commands make do with a part.
    const bool is_hurried = surveyor_ && lookup == TableLookup::kAsk;
    listing_ = StartListing(is_hurried ? std::optional(PatienceWith(list_.Read().has_value()))
                                       : std::nullopt);
  }
}

Step ExpandedSet::MakeStepFor(const project::ListedTable& table,
                              const project::Library& library) const {
  return MakeStep(project::Model::Parse(set_.source().place().file, text_, library, nullptr,
                                        std::nullopt, set_.InstanceFor(table)),
                  library.connections);
}

sources::databases::Listing ExpandedSet::StartListing(
    std::optional<std::chrono::seconds> patience) const {
  if (!surveyor_) {
    return sources::databases::StartListing(connection_, folder_);
  }
  sources::SurveyRequest request{.storage = storage_,
                                 .path = list_.SurveyPath(),
                                 .keeps_findings = lookup_ == TableLookup::kAskAndKeep};
  for (const char* name : {"envelope", "format", "key_format", "starting_offsets"}) {
    const project::Option* option = set_.source().Find(name);
    request.basis += (option != nullptr ? Lower(option->Text()) : "") + ";";
  }
  if (patience) {
    request.deadline = std::chrono::steady_clock::now() + *patience;
  }
  return std::async(std::launch::async,
                    [source = surveyor_, request] { return source->FindTables(request); });
}

ExpandedSet::Entries ExpandedSet::Included(Entries entries) const {
  std::erase_if(entries, [&](const auto& entry) { return !set_.Includes(entry.second.table); });
  return entries;
}

ExpandedSet::Entries ExpandedSet::Updated(Entries entries,
                                          const std::vector<project::ListedTable>& tables) const {
  // A survey remembers its tables itself, and no event tells that one has been dropped.
  if (surveyor_) {
    entries.clear();
  }
  for (TableList::Entry& entry : std::views::values(entries)) {
    entry.is_dropped = true;
  }
  for (const project::ListedTable& table : tables) {
    entries[table.name] = {table};
  }
  return Included(std::move(entries));
}

bool ExpandedSet::IsOutdatedBy(const sources::FoundTables& found) const {
  return found.fault != survey_fault_ ||
         TableList::Digest(Updated(entries_, found.tables)) != TableList::Digest(entries_);
}

bool ExpandedSet::IsOutdated() const {
  return TableList::Digest(Included(list_.Read().value_or(Entries()))) !=
         TableList::Digest(entries_);
}

std::optional<std::string> ExpandedSet::FindTables() {
  const std::optional<Entries> known = list_.Read();
  entries_ = Included(known.value_or(Entries()));
  if (lookup_ == TableLookup::kLastKnown) {
    return std::nullopt;
  }
  if (!surveyor_ &&
      listing_.wait_for(PatienceWith(known.has_value())) != std::future_status::ready) {
    return connection_.name + " does not answer.";
  }
  try {
    entries_ = Updated(entries_, listing_.get().tables);
  } catch (const Error& error) {
    return error.what();
  }
  if (lookup_ == TableLookup::kAskAndKeep &&
      (!known || TableList::Digest(*known) != TableList::Digest(entries_))) {
    list_.Write(entries_);
  }
  return listing_.get().fault;
}

std::optional<std::string> ExpandedSet::WhatIsMissing(
    const std::optional<std::string>& fault) const {
  std::vector<std::string> unmatched = set_.patterns();
  std::erase_if(unmatched, [&](const std::string& pattern) {
    return (project::HasWildcard(pattern) && !entries_.empty()) ||
           std::ranges::any_of(std::views::keys(entries_),
                               std::bind_front(project::MatchesName, pattern));
  });
  if (unmatched.empty()) {
    return survey_fault_;
  }
  return fault.value_or(
      surveyor_ ? fmt::format("no message so far is about a table that matches {}. Check that the "
                              "producer runs, and the source's options.",
                              Join(unmatched, " or "))
                : fmt::format("no table of {} matches {}. Check tables and exclude_tables, and "
                              "the user's rights.",
                              connection_.name, Join(unmatched, " or ")));
}

std::vector<Step> ExpandedSet::MakeSteps(
    const project::Config& config, const project::Library& library,
    const std::function<bool(const engine::TableName&)>& is_taken) {
  const project::Place& place = set_.source().place();
  const std::optional<std::string> fault = FindTables();
  survey_fault_ = surveyor_ ? fault : std::nullopt;
  Step stand_in = MakeStepFor(StandInTable(), library);
  if (fault && !surveyor_ && !entries_.empty()) {
    Warn(fmt::format("{}: the last known list of tables is used: {}", place.ToString(), *fault));
  }
  if (!fault && lookup_ != TableLookup::kLastKnown) {
    std::vector<std::vector<std::string>> tables;
    for (const auto& [name, entry] : entries_) {
      if (!entry.is_dropped) {
        tables.push_back(name);
      }
    }
    WarnOfUnmatchedExclusions(config, set_.source(), tables);
  }
  std::map<std::string, std::vector<const TableList::Entry*>> by_model;
  for (const TableList::Entry& entry : std::views::values(entries_)) {
    by_model[Lower(Join(set_.InstanceFor(entry.table).name, "."))].push_back(&entry);
  }
  std::vector<Step> steps;
  for (auto& [model, entries] : by_model) {
    if (is_taken(Split(model, '.'))) {
      continue;
    }
    std::ranges::stable_sort(entries, {}, &TableList::Entry::is_dropped);
    const std::vector<std::string>& table = entries[0]->table.name;
    Step& step = steps.emplace_back(MakeStepFor(entries[0]->table, library));
    if (entries[0]->is_dropped) {
      step.source = sources::databases::MakeDroppedSource(std::move(step.source),
                                                          step.model.DisplayName(), list_, table);
    } else if (entries.size() > 1 && !entries[1]->is_dropped) {
      step.source = sources::databases::MakeFailingSource(
          std::move(step.source),
          fmt::format("{} and {} would both be copied to this table. Put {{schema}} into the name, "
                      "or write a model of its own for one of them.",
                      Join(table, "."), Join(entries[1]->table.name, ".")));
    } else if (const auto cause = set_.FaultOf(entries[0]->table)) {
      step.source = sources::databases::MakeFailingSource(std::move(step.source), *cause);
    }
  }
  const auto missing = lookup_ != TableLookup::kLastKnown ? WhatIsMissing(fault) : std::nullopt;
  if (missing && !is_taken(stand_in.model.name)) {
    stand_in.source = sources::databases::MakeFailingSource(std::move(stand_in.source), *missing);
    steps.push_back(std::move(stand_in));
  }
  return steps;
}

}  // namespace silt::run
