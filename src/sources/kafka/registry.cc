#include "sources/kafka/registry.h"

#include <curl/curl.h>

#include <array>

#include "base/shared_library.h"
#include "base/strings.h"
#include "sources/records/faults.h"

#define EASY(name) SILT_FROM_LIBRARY(CurlLibrary, curl_easy_##name)

namespace silt::sources::kafka {
namespace {

const SharedLibrary& CurlLibrary() {
  static const SharedLibrary kLibrary("libcurl.so.4");
  return kLibrary;
}

size_t Collect(char* bytes, size_t /*one*/, size_t count, void* body) {
  constexpr size_t kMostBytes = size_t{64} << 20U;
  return static_cast<std::string*>(body)->append(bytes, count).size() > kMostBytes ? 0 : count;
}

std::string Escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_plain = IsLetter(c) || IsDigit(c) || c == '-' || c == '_';
    escaped += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return escaped;
}

std::string BaseUrl(const project::Address& address) {
  const std::string host = address.Part("host");
  const std::string port = address.Part("port");
  const std::string url = fmt::format("{}://{}{}/{}", address.scheme,
                                      host.find(':') == std::string::npos ? host : "[" + host + "]",
                                      port.empty() ? "" : ":" + port, address.Part("database"));
  return url.ends_with('/') ? url : url + "/";
}

}  // namespace

std::optional<uint32_t> SchemaIdOf(std::string_view value) {
  if (value.size() < kSchemaIdBytes || value[0] != 0) {
    return std::nullopt;
  }
  uint32_t id = 0;
  for (const unsigned char byte : value.substr(1, 4)) {
    id = (id << 8U) | byte;
  }
  return id;
}

Registry::Registry(project::Address address) : address_(std::move(address)) {
  const std::vector<std::string> known = {"host",
                                          "port",
                                          "database",
                                          "user",
                                          "password",
                                          "token",
                                          "ssl_ca_location",
                                          "ssl_certificate_location",
                                          "ssl_key_location"};
  if (address_.scheme != "http" && address_.scheme != "https") {
    throw UsageError("the schema registry must be a URL such as http://localhost:8081");
  }
  for (const auto& [key, value] : address_.parts) {
    if (!ContainsIgnoreCase(known, key)) {
      throw UsageError("a schema registry has no setting {}. {}", key, Suggest(key, known));
    }
  }
}

std::optional<Json> Registry::Get(const std::string& path) const {
  const std::unique_ptr<CURL, void (*)(CURL*)> request(EASY(init)(), EASY(cleanup));
  const auto set = [&](CURLoption option, auto value) {
    EASY(setopt)(request.get(), option, value);
  };
  std::array<char, CURL_ERROR_SIZE> fault{};
  std::string body;
  set(CURLOPT_URL, (BaseUrl(address_) + path).c_str());
  set(CURLOPT_ERRORBUFFER, fault.data());
  set(CURLOPT_WRITEFUNCTION, &Collect);
  set(CURLOPT_WRITEDATA, &body);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT, 10L);
  set(CURLOPT_HTTPAUTH, address_.parts.contains("token") ? CURLAUTH_BEARER : CURLAUTH_BASIC);
  for (const auto& [key, option] : {std::pair("user", CURLOPT_USERNAME),
                                    {"password", CURLOPT_PASSWORD},
                                    {"token", CURLOPT_XOAUTH2_BEARER},
                                    {"ssl_ca_location", CURLOPT_CAINFO},
                                    {"ssl_certificate_location", CURLOPT_SSLCERT},
                                    {"ssl_key_location", CURLOPT_SSLKEY}}) {
    if (address_.parts.contains(key)) {
      set(option, address_.parts.at(key).c_str());
    }
  }
  const CURLcode code = EASY(perform)(request.get());
  long status = 0;
  EASY(getinfo)(request.get(), CURLINFO_RESPONSE_CODE, &status);
  const Json answer = Json::parse(body, nullptr, false);
  if (status == 200 && answer.is_object() && answer.value("schema", Json()).is_string()) {
    return answer;
  }
  // 40401 to 40403 say which part of a schema's name is unknown. A wrong path gives a plain 404.
  if (status == 404 && answer.is_object() && answer.value("error_code", Json()) > 40400) {
    return std::nullopt;
  }
  const std::string message = address_.Redact(fmt::format(
      "cannot get {}{}: {}", BaseUrl(address_), path,
      code != CURLE_OK ? fault.data()
                       : fmt::format("it answers with status {}, and no schema", status)));
  if ((code != CURLE_OK && code != CURLE_PEER_FAILED_VERIFICATION) || status == 429 ||
      status >= 500) {
    throw TransientError("{}", message);
  }
  throw Error("{}. Check the address and the credentials of schema_registry.", message);
}

void Registry::AddReferenced(const Json& entry, std::set<std::string>& seen,
                             std::vector<std::string>& texts) const {
  for (const Json& reference : entry.value("references", Json())) {
    const std::string path =
        fmt::format("subjects/{}/versions/{}", Escaped(reference.value("subject", "")),
                    reference.value("version", int64_t{0}));
    if (!seen.insert(path).second) {
      continue;
    }
    const auto referenced = Get(path);
    if (!referenced) {
      throw Error("a schema refers to {}, which the registry does not have. Register it.", path);
    }
    AddReferenced(*referenced, seen, texts);
    texts.push_back(referenced->at("schema"));
  }
}

const records::AvroSchema* Registry::Find(uint32_t id) {
  if (const auto known = schemas_.find(id); known != schemas_.end()) {
    return known->second.get();
  }
  const auto entry = Get(fmt::format("schemas/ids/{}", id));
  if (!entry || Member<std::string>(*entry, "schemaType").value_or("AVRO") != "AVRO") {
    return nullptr;
  }
  std::set<std::string> seen;
  std::vector<std::string> referenced;
  AddReferenced(*entry, seen, referenced);
  try {
    auto schema =
        std::make_unique<records::AvroSchema>(entry->at("schema").get<std::string>(), referenced);
    return schemas_.emplace(id, std::move(schema)).first->second.get();
  } catch (const records::Unreadable& error) {
    throw Error("the registry's schema {} cannot be used: {}", id, error.what());
  }
}

}  // namespace silt::sources::kafka
