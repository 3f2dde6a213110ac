#include "sources/files/batch.h"

#include "base/ids.h"
#include "engine/quote.h"
#include "sources/files/text_stream.h"
#include "storage/path.h"

namespace silt::sources::files {

Rejects::Rejects(engine::Engine& engine)
    : storage_(engine.storage()),
      path_(storage::JoinPath(engine.ScratchFolder(), NewId() + ".json")) {}

void Rejects::Add(const std::string& location, std::optional<int64_t> line, std::string_view record,
                  std::string_view reason) {
  Json row = {{"reason", reason}, {"file_path", location}};
  if (line) {
    row["line"] = *line;
    row["record"] = EscapeInvalidUtf8(record);
  }
  const std::string text = ToText(row) + "\n";
  const std::scoped_lock lock(mutex_);
  if (!file_) {
    file_ = storage_.Create(path_);
  }
  file_->Append(text);
  ++count_;
  longest_ = std::max(longest_, text.size());
}

std::optional<std::string> Rejects::Query() const {
  if (!file_) {
    return std::nullopt;
  }
  return fmt::format(
      "FROM read_json({}, format = 'newline_delimited', maximum_object_size = {}, columns = "
      "{{reason: 'VARCHAR', file_path: 'VARCHAR', line: 'BIGINT', record: 'VARCHAR'}})",
      engine::QuoteText(path_), longest_ + 1024);
}

bool BatchInput::Attempt(size_t index, SetAside& set_aside,
                         const std::function<void()>& read) const {
  try {
    read();
    return true;
  } catch (const storage::NotFoundError&) {
    set_aside[index] = "";
  } catch (const FileError& error) {
    // A rejected file is loaded afresh once it changes, which would repeat the rows of a grown one.
    if (!options.quarantines || files[index].lines_loaded > 0) {
      throw Error("{}{} cannot be read: {}. Mend or remove the file{}.",
                  landing.Show(files[index].path),
                  error.line() ? fmt::format(":{}", *error.line()) : "", error.what(),
                  options.quarantines ? "" : ", or set on_error quarantine");
    }
    set_aside[index] =
        error.line() ? fmt::format("at line {}, {}", *error.line(), error.what()) : error.what();
  }
  return false;
}

void BatchInput::Record(const SetAside& set_aside, BatchOutcome& outcome) const {
  for (const auto& [index, reason] : set_aside) {
    const InputFile& file = files[index];
    outcome.files[index] = {.has_vanished = true};
    if (!reason.empty()) {
      outcome.rejects->Add(landing.Locate(file.path), std::nullopt, "", reason);
      outcome.files[index] = {.digest = landing.Hash(file.path, file.info.size_bytes),
                              .is_unreadable = true};
    }
  }
}

}  // namespace silt::sources::files
