#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "project/model.h"
#include "python/channel.h"

namespace silt::python {

// A model's function has raised an exception. The message has its place and traceback.
class FunctionError : public Error {
 public:
  using Error::Error;
};

// The reply to a function that asks for a variable.
Json VariableFor(const std::map<std::string, project::Setting>& variables, const Json& question);

// The project's models/*.py, in processes that import them (silt/models/serve.py). One starts
// whenever a call finds none idle, so models on different threads do not wait for each other.
class Models {
 public:
  // `stops_loading` may be null.
  Models(const project::Config& config, std::function<bool()> stops_loading)
      : folder_(config.folder),
        interpreter_(config.python),
        stops_loading_(std::move(stops_loading)) {}

  // The functions with @silt.model in this file. Throws UsageError.
  std::vector<project::Model> Load(const std::string& file, const project::Library& library);

  // Calls the model's function. `answer` replies to what that asks for meanwhile.
  Json Call(const project::Model& model, Json request,
            const std::function<Json(const Json&)>& answer, const std::function<bool()>& gives_up);

 private:
  // Null if there is none.
  std::unique_ptr<Channel> TakeIdleChannel();
  Json Converse(const std::string& file, Json request,
                const std::function<Json(const Json&)>& answer,
                const std::function<bool()>& gives_up);

  std::string folder_;
  project::Setting interpreter_;
  std::function<bool()> stops_loading_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Channel>> idle_channels_;
};

}  // namespace silt::python
