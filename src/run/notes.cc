#include "run/notes.h"

#include "base/strings.h"

namespace silt::run {
namespace {

std::string NotePath(Workspace& workspace, const engine::TableName& model, std::string_view topic) {
  return fmt::format("{}/_silt/{}/{}", workspace.session().warehouse().root(), topic,
                     Lower(Join(model, ".")));
}

}  // namespace

Note::Note(Workspace& workspace, const engine::TableName& model, std::string_view topic)
    : storage_(workspace.session().storage()), path_(NotePath(workspace, model, topic)) {}

Json Note::Read() const {
  Json value = Json::parse(storage_.ReadIfPresent(path_).value_or(""), nullptr, false);
  return value.is_discarded() ? Json() : value;
}

void Note::Write(const Json& value) const {
  storage_.Replace(path_, ToText(value));
}

void Note::Remove() const {
  storage_.Remove(path_);
}

std::unique_ptr<storage::Lock> LockModel(Workspace& workspace, const engine::TableName& model) {
  auto lock = workspace.session().storage().TryLock(NotePath(workspace, model, "locks"));
  if (!lock) {
    throw BusyError("another run holds this model; try again when it has ended");
  }
  return lock;
}

}  // namespace silt::run
