#pragma once

#include <map>
#include <memory>
#include <string>

#include "engine/arrow.h"

// What the Python package asks of silt. This is all that libsilt.so exports.
namespace silt::api {

// A workspace that stays open between requests, with its temporary tables and settings. The first
// request opens it. It serves one request at a time.
class Connection {
 public:
  Connection();

  // A new session on the same database, for another thread. This one must be open.
  Connection Fork() const;

 private:
  friend class Job;
  struct State;
  std::shared_ptr<State> state_;
};

// One request, at work on a thread of its own, so that its caller stays free to take signals. If
// the object goes first, the work is cancelled and left to end by itself.
class Job {
 public:
  // `request` is JSON. It takes over the streams, which SQL then reads under their names.
  Job(Connection connection, std::string request,
      const std::map<std::string, ArrowArrayStream*>& tables);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  // Returns whether it has ended.
  bool Wait(double seconds) const;
  void Cancel() const;

  // Once it has ended: JSON with `exit_code`, and with `error` or what else there is to say.
  std::string reply() const;
  // Null if the request gives none.
  std::shared_ptr<const engine::ArrowRows> rows() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace silt::api
