#include "python/models.h"

#include <unistd.h>

namespace silt::python {

Json VariableFor(const std::map<std::string, project::Setting>& variables, const Json& question) {
  const auto found = variables.find(question.at("name"));
  if (found == variables.end()) {
    return {{"value", nullptr}};
  }
  const std::string value = project::ResolveVariable(found->first, found->second);
  return {{"value", value}, {"is_from_environment", value != found->second.raw}};
}

std::unique_ptr<Channel> Models::TakeIdleChannel() {
  const std::scoped_lock lock(mutex_);
  if (idle_channels_.empty()) {
    return nullptr;
  }
  std::unique_ptr<Channel> channel = std::move(idle_channels_.back());
  idle_channels_.pop_back();
  return channel;
}

Json Models::Converse(const std::string& file, Json request,
                      const std::function<Json(const Json&)>& answer,
                      const std::function<bool()>& gives_up) {
  const std::string interpreter = Interpreter(interpreter_, folder_);
  // Taken out, so that a conversation that is broken off ends the process.
  std::unique_ptr<Channel> channel = TakeIdleChannel();
  try {
    if (!channel) {
      channel = std::make_unique<Channel>(interpreter, "silt.models.serve", STDERR_FILENO);
    }
  } catch (const std::system_error& error) {
    throw FunctionError(
        "{}:1: cannot start {}, which a Python model needs: {}. Name Python 3.10 or later as "
        "python in silt.yaml.",
        file, interpreter, error.what());
  }
  request.update({{"folder", folder_}, {"file", file}});
  std::optional<Json> reply = channel->Ask(request, gives_up);
  while (reply && reply->contains("asks")) {
    reply = channel->Ask(answer(*reply), gives_up);
  }
  if (!reply) {
    throw FunctionError(
        "{}:1: {} has ended without an answer, and nothing of the batch was committed. It may have "
        "run out of memory, or be older than Python 3.10.",
        file, interpreter);
  }
  {
    const std::scoped_lock lock(mutex_);
    idle_channels_.push_back(std::move(channel));
  }
  if (const auto fault = Member<std::string>(*reply, "fault")) {
    throw FunctionError("{}", *fault);
  }
  return *reply;
}

std::vector<project::Model> Models::Load(const std::string& file, const project::Library& library) {
  const auto answer = std::bind_front(VariableFor, std::cref(library.scope.variables));
  Json reply;
  try {
    reply = Converse(file, {{"task", "load"}}, answer,
                     [this] { return stops_loading_ && stops_loading_(); });
  } catch (const FunctionError& error) {
    throw UsageError("{}", error.what());
  }
  std::vector<project::Model> models;
  for (const Json& found : reply.at("models")) {
    models.push_back(project::Model::Parse(file, found.at("text").get<std::string>(), library,
                                           nullptr, Member<std::string>(found, "code")));
  }
  return models;
}

Json Models::Call(const project::Model& model, Json request,
                  const std::function<Json(const Json&)>& answer,
                  const std::function<bool()>& gives_up) {
  request.update({{"task", "call"}, {"code", OrNull(model.function)}});
  return Converse(model.place.file, std::move(request), answer, gives_up);
}

}  // namespace silt::python
