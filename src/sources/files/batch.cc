#include "sources/files/batch.h"

#include <unordered_set>

#include "base/strings.h"
#include "engine/sql/letter_case.h"

namespace silt::sources::files {
namespace {

// Moves the names of the files that share one with `known` there, until none does.
void TakeRelatives(NamesByFile& names, std::unordered_set<size_t>& known) {
  const auto take = [&](const auto& file) {
    const bool is_related =
        std::ranges::any_of(file.second, [&](size_t name) { return known.contains(name); });
    if (is_related) {
      known.insert(file.second.begin(), file.second.end());
    }
    return is_related;
  };
  while (std::erase_if(names, take) > 0) {
  }
}

}  // namespace

size_t NameKey(std::string_view name) {
  return std::hash<std::string>()(engine::FoldCase(Trim(name)));
}

int64_t BatchInput::size_bytes() const {
  int64_t bytes = 0;
  for (const InputFile& file : files) {
    bytes += file.size_to_read();
  }
  return bytes;
}

bool BatchInput::Attempt(size_t index, SetAside& set_aside,
                         const std::function<void()>& read) const {
  try {
    const std::optional<std::string>& fault = files[index].fault;
    if (fault && !fault->empty()) {
      throw FileError("{}", *fault);
    }
    if (!fault) {
      read();
      return true;
    }
    set_aside[index] = "";
  } catch (const storage::NotFoundError&) {
    set_aside[index] = "";
  } catch (const FileError& error) {
    // A rejected file is loaded afresh once it changes, which would repeat the rows of a grown one.
    if (!options.quarantines || files[index].lines_loaded > 0) {
      throw Error("{}{} cannot be read: {}. Fix or remove the file{}.",
                  landing.Show(files[index].path),
                  error.line() ? fmt::format(":{}", *error.line()) : "", error.what(),
                  options.quarantines ? "" : ", or set on_error quarantine");
    }
    set_aside[index] = error.WithLine();
  }
  return false;
}

void BatchInput::SetStrangersAside(NamesByFile names, SetAside& set_aside) const {
  constexpr size_t kMostShown = 5;
  std::erase_if(names, [&](const auto& file) { return set_aside.contains(file.first); });
  std::vector<std::string> columns = schema::FieldNames(shape.ToSchema());
  std::unordered_set<size_t> known;
  std::ranges::transform(columns, std::inserter(known, known.end()), NameKey);
  const size_t count = names.size();
  TakeRelatives(names, known);
  columns.resize(std::min(columns.size(), kMostShown));
  std::string others = fmt::format("the table, such as {}", Join(columns, ", "));
  // The first batch has no table to go by, and hints may name only a few columns.
  if (count > 0 && (known.empty() || (shape.is_first_batch() && names.size() == count))) {
    const auto main = std::ranges::max_element(names, {}, [&](const auto& file) {
      return std::pair(files[file.first].format != Format::kText, files[file.first].size_to_read());
    });
    others = landing.Show(files[main->first].path);
    known.insert(main->second.begin(), main->second.end());
    names.erase(main);
    TakeRelatives(names, known);
  }
  for (const size_t index : std::views::keys(names)) {
    Attempt(index, set_aside, [&] {
      throw FileError(
          "it shares no column with {}, so it may be no data, or lack its header. If it is meant, "
          "name one of its columns in schema_hints, and if not, narrow the path",
          others);
    });
  }
}

void BatchInput::Record(const SetAside& set_aside, BatchOutcome& outcome) const {
  for (const auto& [index, reason] : set_aside) {
    const InputFile& file = files[index];
    outcome.files[index] = {.has_vanished = true};
    if (!reason.empty()) {
      if (!file.is_companion) {
        outcome.rejects->Add(landing.Locate(file.path), std::nullopt, "", reason);
      }
      outcome.files[index] = {
          .digest = file.is_in_place() ? landing.Hash(file.path, file.info.size_bytes) : Digest(),
          .is_unreadable = true};
    }
  }
}

}  // namespace silt::sources::files
