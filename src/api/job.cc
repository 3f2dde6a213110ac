#include "api/job.h"

#include <condition_variable>
#include <csignal>
#include <thread>

#include "api/tasks.h"
#include "duckdb/common/arrow/arrow.hpp"
#include "python/channel.h"

namespace silt::api {

struct Job::State {
  void Work() {
    Answer result;
    try {
      const Json parsed = Json::parse(request);
      python::SetHost(parsed.at("interpreter"), parsed.at("package"));
      run::WorkspaceOptions options = OptionsOf(parsed);
      options.stops_loading = [this] { return is_cancelled.load(); };
      run::Workspace workspace(storage::MakeStorage(), options);
      Expose(&workspace.session());
      const std::shared_ptr<void> hider(nullptr, [this](void* /*nothing*/) { Expose(nullptr); });
      std::vector<std::shared_ptr<void>> names;
      std::vector<engine::Relation> relations;
      for (auto& [name, stream] : tables) {
        const std::string& rows =
            relations.emplace_back(workspace.session().FromArrow(stream)).sql();
        names.push_back(workspace.session().warehouse().Shadow({name}, "FROM " + rows));
      }
      result = Perform(workspace, parsed);
    } catch (const std::exception& error) {
      const auto* known = dynamic_cast<const Error*>(&error);
      result.reply = {
          {"error", error.what()},
          {"is_missing_table", dynamic_cast<const engine::MissingTableError*>(&error) != nullptr},
          {"exit_code", known != nullptr ? known->exit_code() : ExitCode::kFailed}};
    }
    for (auto& [name, stream] : tables) {
      if (stream.release != nullptr) {
        stream.release(&stream);
      }
    }
    const std::scoped_lock lock(mutex);
    answer = std::move(result);
    has_ended = true;
    ended.notify_all();
  }

  void Expose(engine::Session* open) {
    const std::scoped_lock lock(mutex);
    session = open;
    if (session != nullptr && is_cancelled) {
      session->database().Cancel();
    }
  }

  std::string request;
  std::map<std::string, ArrowArrayStream> tables;
  std::mutex mutex;
  std::condition_variable ended;
  engine::Session* session = nullptr;
  std::atomic<bool> is_cancelled = false;
  bool has_ended = false;
  Answer answer;
};

Job::Job(std::string request, const std::map<std::string, ArrowArrayStream*>& tables)
    : state_(std::make_shared<State>()) {
  state_->request = std::move(request);
  for (const auto& [name, stream] : tables) {
    state_->tables[name] = *stream;
    stream->release = nullptr;
  }
  std::thread([state = state_] {
    // Signals are for the caller's threads.
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGALRM, SIGCHLD, SIGPIPE}) {
      sigaddset(&signals, signal);
    }
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    state->Work();
  }).detach();
}

Job::~Job() {
  Cancel();
}

bool Job::Wait(double seconds) const {
  std::unique_lock lock(state_->mutex);
  return state_->ended.wait_for(lock, std::chrono::duration<double>(seconds),
                                [&] { return state_->has_ended; });
}

void Job::Cancel() const {
  const std::scoped_lock lock(state_->mutex);
  state_->is_cancelled = true;
  if (state_->session != nullptr) {
    state_->session->database().Cancel();
  }
}

std::string Job::reply() const {
  const std::scoped_lock lock(state_->mutex);
  return ToText(state_->answer.reply);
}

std::shared_ptr<const engine::ArrowRows> Job::rows() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->answer.rows;
}

}  // namespace silt::api
