#pragma once

#include <sys/types.h>

#include <string>

#include "base/json.h"
#include "project/config.h"

namespace silt::spark {

// The query cannot be said in Spark's SQL.
class Untranslatable : public Error {
 public:
  using Error::Error;
};

// The Python process that holds a Spark session (python/silt/spark). It starts on first use, and
// ends with this object or with silt.
class Helper {
 public:
  explicit Helper(project::SparkSettings settings) : settings_(std::move(settings)) {}
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() { Stop(); }

  // Throws Untranslatable, table::KeyTieError or Error.
  Json Ask(Json request);

 private:
  void Start();
  void Stop();
  [[noreturn]] void FailEnded();

  project::SparkSettings settings_;
  pid_t process_ = 0;
  int socket_ = -1;
  int output_ = -1;  // What it and the JVM print, kept in memory since it may hold secrets.
};

}  // namespace silt::spark
