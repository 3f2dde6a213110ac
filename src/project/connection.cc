#include "project/connection.h"

#include "base/error.h"
#include "base/strings.h"
#include "project/config.h"
#include "storage/path.h"

namespace silt::project {
namespace {

// Takes the password out of scheme://user:password@... It may hold any character but an @ that is
// followed by no other.
std::optional<std::string> TakePassword(std::string& url) {
  const size_t start = url.find("://");
  const size_t colon = start == std::string::npos ? start : url.find_first_of(":/?", start + 3);
  if (colon == std::string::npos || url[colon] != ':') {
    return std::nullopt;
  }
  // The @ of a parameter, as in ?user=a@b, ends no password.
  const size_t query = url.rfind('?');
  const bool has_query = query != std::string::npos &&
                         url.find('=', query) < url.find('@', query) &&
                         (url.find_first_of("/@", colon) < query ||
                          std::ranges::all_of(url.substr(colon + 1, query - colon - 1), IsDigit));
  const size_t at = url.rfind('@', has_query ? query : std::string::npos);
  if (at == std::string::npos || at < colon) {
    return std::nullopt;
  }
  std::string password = url.substr(colon + 1, at - colon - 1);
  url.erase(colon, at - colon);
  return password;
}

bool IsFile(const std::string& key, const std::string& value) {
  const bool names_file =
      key.ends_with("location") ||
      ContainsIgnoreCase({"sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile", "ssl_ca",
                          "ssl_cert", "ssl_key", "socket"},
                         key);
  return names_file && value != "system" && value != "probe";
}

void ReadHosts(const std::string& text, Address& address) {
  std::vector<std::string> hosts;
  std::vector<std::string> ports;
  for (const std::string& item : Split(text, ',')) {
    const size_t colon = item.ends_with(']') ? std::string::npos : item.rfind(':');
    std::string host = item.substr(0, colon);
    std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
    hosts.push_back(storage::PercentDecode(host));
    ports.push_back(colon == std::string::npos ? "" : item.substr(colon + 1));
  }
  address.parts["host"] = Join(hosts, ",");
  address.parts["port"] = Join(ports, ",");
}

void ReadUrl(const Setting& setting, Address& address) {
  // A password from the environment is taken as it is, so that it needs no escaping.
  Setting url = setting;
  if (const auto password = TakePassword(url.raw)) {
    const bool is_variable = password->find("${") != std::string::npos;
    address.parts["password"] = is_variable ? Setting{*password, false, url.line}.Resolve()
                                            : storage::PercentDecode(*password);
  }
  constexpr std::string_view kParameter = "password=${";
  if (const size_t start = url.raw.find(kParameter);
      start != std::string::npos && start > 0 &&
      (url.raw[start - 1] == '?' || url.raw[start - 1] == '&')) {
    const size_t open = start + kParameter.size() - 2;
    const size_t length = std::min(url.raw.find('&', open), url.raw.size()) - open;
    address.parts["password"] = Setting{url.raw.substr(open, length), false, url.line}.Resolve();
    url.raw.erase(open, length);
  }
  std::string text = url.Resolve();
  if (const auto password = TakePassword(text)) {
    address.parts["password"] = storage::PercentDecode(*password);
  }
  const size_t colon = text.find(':');
  if (colon == std::string::npos || !std::ranges::all_of(text.substr(0, colon), IsLetter)) {
    throw UsageError(
        "{}:{}: the connection {} must be a URL such as postgresql://user@host/database",
        kConfigName, setting.line, address.name);
  }
  address.scheme = Lower(text.substr(0, colon));
  text.erase(0, colon + (text.substr(colon).starts_with("://") ? 3 : 1));
  if (address.scheme == "sqlite") {
    address.parts["database"] = text;
    return;
  }
  if (const size_t query = text.find('?'); query != std::string::npos) {
    for (const std::string& pair : Split(text.substr(query + 1), '&')) {
      const size_t equals = std::min(pair.find('='), pair.size());
      address.parts.try_emplace(
          pair.substr(0, equals),
          storage::PercentDecode(pair.substr(std::min(equals + 1, pair.size()))));
    }
    text.resize(query);
  }
  Address authority;
  if (const size_t at = text.rfind('@'); at != std::string::npos) {
    authority.parts["user"] = storage::PercentDecode(text.substr(0, at));
    text.erase(0, at + 1);
  }
  const size_t slash = std::min(text.find('/'), text.size());
  authority.parts["database"] =
      storage::PercentDecode(text.substr(std::min(slash + 1, text.size())));
  ReadHosts(text.substr(0, slash), authority);
  address.parts.merge(authority.parts);
}

}  // namespace

bool IsSecret(const std::string& key) {
  return std::ranges::any_of(std::array{"password", "secret", "token", "pem"},
                             [&](const char* word) { return key.find(word) != std::string::npos; });
}

std::string Address::Part(const std::string& key) const {
  const auto found = parts.find(key);
  return found == parts.end() ? "" : found->second;
}

std::string Address::Redact(std::string_view text) const {
  std::string redacted(text);
  for (const auto& [key, value] : parts) {
    if (IsSecret(key) && !value.empty()) {
      redacted = ReplaceAll(redacted, value, "***");
    }
  }
  return redacted;
}

Address Connection::Resolve() const {
  Address address{name};
  if (settings.contains("url")) {
    ReadUrl(settings.at("url"), address);
  }
  for (const auto& [key, setting] : settings) {
    if (key == "type") {
      address.scheme = Lower(setting.Resolve());
    } else if (key != "url") {
      address.parts[key] = setting.Resolve();
    }
  }
  std::erase_if(address.parts, [](const auto& part) { return part.second.empty(); });
  for (auto& [key, value] : address.parts) {
    if (IsFile(key, value) && !folder.empty()) {
      value = storage::Resolve(folder, value);
    }
  }
  return address;
}

}  // namespace silt::project
