#include "api/job.h"

#include <condition_variable>
#include <csignal>
#include <thread>

#include "api/tasks.h"
#include "duckdb/common/arrow/arrow.hpp"
#include "python/channel.h"

namespace silt::api {

struct Connection::State {
  void Adopt(std::unique_ptr<run::Workspace> opened) {
    workspace = std::move(opened);
    executor.emplace(workspace->session(), settings);
  }

  std::mutex mutex;  // Held by the request that is being served.
  std::atomic<bool> stops_loading = false;
  statements::Settings settings;
  std::unique_ptr<run::Workspace> workspace;
  std::optional<statements::Executor> executor;
};

Connection::Connection() : state_(std::make_shared<State>()) {}

Connection Connection::Fork() const {
  const std::scoped_lock lock(state_->mutex);
  SILT_CHECK(state_->workspace != nullptr);
  Connection fork;
  fork.state_->settings = state_->settings;
  fork.state_->Adopt(state_->workspace->Fork());
  return fork;
}

struct Job::State {
  void Work() {
    Answer result;
    try {
      const std::shared_ptr<Connection::State> open = connection;
      const std::scoped_lock serving(open->mutex);
      const Json parsed = Json::parse(request);
      if (!open->workspace) {
        python::SetHost(parsed.at("interpreter"), parsed.at("package"));
        run::WorkspaceOptions options = OptionsOf(parsed);
        options.stops_loading = [&stops = open->stops_loading] { return stops.load(); };
        open->settings.ignores_transactions = parsed.value("ignores_transactions", false);
        open->Adopt(std::make_unique<run::Workspace>(storage::MakeStorage(), options));
      }
      run::Workspace& workspace = *open->workspace;
      Expose(&workspace.session());
      const std::shared_ptr<void> hider(nullptr, [this](void* /*nothing*/) { Expose(nullptr); });
      std::vector<std::shared_ptr<void>> names;
      std::vector<engine::Relation> relations;
      for (auto& [name, stream] : tables) {
        const std::string& rows =
            relations.emplace_back(workspace.session().FromArrow(stream)).sql();
        names.push_back(workspace.session().warehouse().Shadow({name}, "FROM " + rows));
      }
      result = Perform({workspace, *open->executor}, parsed);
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
    connection.reset();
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

  std::shared_ptr<Connection::State> connection;  // Until the work has ended.
  std::string request;
  std::map<std::string, ArrowArrayStream> tables;
  std::mutex mutex;
  std::condition_variable ended;
  engine::Session* session = nullptr;
  std::atomic<bool> is_cancelled = false;
  bool has_ended = false;
  Answer answer;
};

Job::Job(Connection connection, std::string request,
         const std::map<std::string, ArrowArrayStream*>& tables)
    : state_(std::make_shared<State>()) {
  state_->connection = std::move(connection.state_);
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
  if (state_->connection) {
    state_->connection->stops_loading = true;
  }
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
