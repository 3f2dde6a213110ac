#include "spark/helper.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/strings.h"
#include "table/upsert.h"

namespace silt::spark {
namespace {

Json SessionOf(const project::SparkSettings& settings) {
  Json conf = Json::object();
  for (const auto& [name, setting] : settings.conf) {
    conf[name] = setting.Resolve();
  }
  return {{"master", settings.master.Resolve()},
          {"connect", settings.connect.Resolve()},
          {"conf", conf}};
}

}  // namespace

void Helper::Start() {
  const std::string interpreter = python::Interpreter(settings_.python, folder_);
  output_ = memfd_create("spark", MFD_CLOEXEC);
  try {
    channel_ = std::make_unique<python::Channel>(interpreter, "silt.spark.serve", output_);
  } catch (const std::system_error& error) {
    Stop();
    throw Error(
        "cannot start {}, which engine spark needs: {}. Name a Python with pyspark and sqlglot as "
        "spark: python in silt.yaml.",
        interpreter, error.what());
  }
}

void Helper::Stop() {
  channel_.reset();
  if (output_ >= 0) {
    close(std::exchange(output_, -1));
  }
}

void Helper::FailEnded() {
  constexpr off_t kShownBytes = 400;
  std::string tail(kShownBytes, '\0');
  const off_t start = std::max<off_t>(lseek(output_, 0, SEEK_END) - kShownBytes, 0);
  tail.resize(std::max<ssize_t>(pread(output_, tail.data(), tail.size(), start), 0));
  Stop();
  std::string_view words = Trim(tail);
  words.remove_prefix(words.rfind('\n') + 1);
  throw Error(
      "the Python process that drives Spark has ended ({}). Nothing of the batch was committed. "
      "See that {} has pyspark and sqlglot, and run again.",
      // What else it has printed may hold secrets.
      words.starts_with("ModuleNotFoundError") ? words : "it may have run out of memory",
      python::Interpreter(settings_.python, folder_));
}

Json Helper::Ask(Json request) {
  if (!channel_) {
    Start();
  }
  if (request["task"] != "check") {
    request["session"] = SessionOf(settings_);
  }
  const std::optional<Json> answer = channel_->Ask(request, gives_up_);
  if (!answer) {
    FailEnded();
  }
  const Json& reply = *answer;
  const std::string fault = reply.value("fault", "");
  const std::string message = reply.value("message", "");
  if (fault == "untranslatable") {
    throw Untranslatable("{}", message);
  }
  if (fault == "tie") {
    throw table::KeyTieError("{}", message);
  }
  if (!fault.empty()) {
    Stop();  // Its session may be broken.
    throw Error("{}", message);
  }
  return reply;
}

}  // namespace silt::spark
