#include "run/notes.h"

#include "base/strings.h"

namespace silt::run {
namespace {

std::string NotePath(const std::string& home, const engine::TableName& model,
                     std::string_view topic) {
  return fmt::format("{}/_silt/{}/{}", home, topic, Lower(Join(model, ".")));
}

}  // namespace

Note::Note(Workspace& workspace, const engine::TableName& model, std::string_view topic)
    : storage_(workspace.session().storage()), path_(NotePath(workspace.home(), model, topic)) {}

Note Note::InWarehouse(Workspace& workspace, const engine::TableName& model,
                       std::string_view topic) {
  Note note(workspace, model, topic);
  note.path_ = NotePath(workspace.session().warehouse().root(), model, topic);
  return note;
}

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
  auto lock = workspace.session().storage().TryLock(NotePath(workspace.home(), model, "locks"));
  if (!lock) {
    throw BusyError("another run holds this model; try again when it has ended");
  }
  for (const Promotion& promotion : workspace.promotions().Pending()) {
    const auto is_it = [&](const Promotion::Table& table) {
      return EqualsIgnoreCase(table.folder, Join(model, "/"));
    };
    if (std::ranges::any_of(promotion.tables, is_it)) {
      throw BusyError("the promotion of {} holds this model; try again when it has ended",
                      promotion.branch);
    }
  }
  return lock;
}

}  // namespace silt::run
