#include "sources/records/rejects.h"

#include "base/ids.h"
#include "engine/sql/quote.h"
#include "sources/records/utf8.h"
#include "storage/path.h"

namespace silt::sources::records {

Rejects::Rejects(engine::Session& session)
    : storage_(session.storage()),
      path_(storage::JoinPath(session.ScratchFolder(), NewId() + ".json")) {}

Rejects::~Rejects() {
  try {
    if (file_) {
      storage_.Remove(path_);
    }
  } catch (const storage::StorageError&) {
    return;  // It goes with the scratch folder.
  }
}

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

}  // namespace silt::sources::records
