#include "base/secrets.h"

#include <map>
#include <mutex>

#include "base/strings.h"

namespace silt {
namespace {

struct Secrets {
  std::mutex mutex;
  // A value comes before those that it starts with.
  std::map<std::string, std::string, std::greater<>> stand_ins;
};

Secrets& AllSecrets() {
  static Secrets secrets;
  return secrets;
}

}  // namespace

void KeepSecret(const std::string& value, const std::string& stand_in) {
  Secrets& secrets = AllSecrets();
  const std::scoped_lock lock(secrets.mutex);
  secrets.stand_ins[value] = stand_in;
  secrets.stand_ins[ReplaceAll(value, "'", "''")] = stand_in;
}

std::string Redact(std::string text) {
  Secrets& secrets = AllSecrets();
  const std::scoped_lock lock(secrets.mutex);
  for (const auto& [value, stand_in] : secrets.stand_ins) {
    text = ReplaceAll(text, value, stand_in);
  }
  return text;
}

}  // namespace silt
