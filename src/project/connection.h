#pragma once

#include <map>
#include <string>

namespace silt::project {

// A value of silt.yaml. Its ${NAME}s are read from the environment only when it is used.
struct Setting {
  std::string raw;
  bool is_quoted = false;
  int line = 0;

  std::string Resolve() const;
};

// Whether a part of a connection with this name must be kept secret.
bool IsSecret(const std::string& key);

// A connection, taken apart. It holds a password, so it must never be printed or stored.
struct Address {
  std::string name;    // In silt.yaml.
  std::string scheme;  // In lower case.
  // user, password, host, port, database, and any others that the URL or the map gives.
  std::map<std::string, std::string> parts;

  std::string Part(const std::string& key) const;
  // The text without the password.
  std::string Redact(std::string_view text) const;
};

// An entry of `connections`: a URL, or a map of parts that may include one.
struct Connection {
  std::string name;
  std::map<std::string, Setting> settings;
  std::string folder;  // Where the paths of its certificates and keys start.

  // Throws UsageError.
  Address Resolve() const;
};
using Connections = std::map<std::string, Connection>;  // By name in lower case.

}  // namespace silt::project
