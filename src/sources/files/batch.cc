#include "sources/files/batch.h"

namespace silt::sources::files {

int64_t BatchInput::size_bytes() const {
  int64_t bytes = 0;
  for (const InputFile& file : files) {
    bytes += file.info.size_bytes;
  }
  return bytes;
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
