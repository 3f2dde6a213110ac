#pragma once

#include <functional>
#include <optional>
#include <string>
#include <system_error>

#include "base/json.h"
#include "base/process.h"
#include "project/connection.h"

// Python runs beside silt, in a process of its own, and only for projects that need it.
namespace silt::python {

// For silt inside a Python process: that Python, and the folder of its package silt.
void SetHost(std::string interpreter, std::string package);

// The one that the setting names. Else the one that silt was installed for, or else python3.
std::string Interpreter(const project::Setting& setting, const std::string& project_folder);

// Turns this process into one that runs `main` of a module of the package, with `argument` last in
// sys.argv. It returns only if that fails.
std::error_code Become(const std::string& interpreter, const char* module,
                       const std::string& argument);

// Runs `main` of a module of the package, and exchanges lines of JSON with it (silt/channel.py).
// The process ends with this object, or with silt.
class Channel {
 public:
  // What it prints goes to the descriptor `output`. Throws std::system_error.
  Channel(const std::string& interpreter, const char* module, int output);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Nothing if the process has ended, or once `gives_up` says so.
  std::optional<Json> Ask(const Json& request, const std::function<bool()>& gives_up) const;

 private:
  int socket_ = -1;
  std::optional<Process> process_;
};

}  // namespace silt::python
