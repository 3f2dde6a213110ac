#pragma once

#include <functional>
#include <memory>
#include <string>

#include "project/config.h"
#include "python/channel.h"

namespace silt::spark {

// The query cannot be said in Spark's SQL.
class Untranslatable : public Error {
 public:
  using Error::Error;
};

// The Python process that holds a Spark session (python/silt/spark). It starts on first use, and
// ends with this object, with silt, or once `gives_up` says so.
class Helper {
 public:
  Helper(const project::Config& config, std::function<bool()> gives_up)
      : settings_(config.spark), folder_(config.folder), gives_up_(std::move(gives_up)) {}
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
  std::string folder_;
  std::function<bool()> gives_up_;
  std::unique_ptr<python::Channel> channel_;
  int output_ = -1;  // What it and the JVM print, kept in memory since it may hold secrets.
};

}  // namespace silt::spark
