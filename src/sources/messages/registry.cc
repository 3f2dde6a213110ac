#include "sources/messages/registry.h"

#include "base/http.h"
#include "base/strings.h"
#include "sources/records/faults.h"

namespace silt::sources::messages {
namespace {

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
    if (Lower(key).starts_with("ssl_") && address_.scheme == "http") {
      throw UsageError("the schema registry has {}, but http:// has no TLS. Write https://.", key);
    }
  }
}

std::optional<Json> Registry::Get(const std::string& path) const {
  const HttpReply reply = Fetch({.url = BaseUrl(address_) + path,
                                 .user = address_.Part("user"),
                                 .password = address_.Part("password"),
                                 .token = address_.Part("token"),
                                 .authority_file = address_.Part("ssl_ca_location"),
                                 .certificate_file = address_.Part("ssl_certificate_location"),
                                 .key_file = address_.Part("ssl_key_location")});
  const int status = reply.status;
  const Json answer = Json::parse(reply.body, nullptr, false);
  if (status == 200 && answer.is_object() && answer.value("schema", Json()).is_string()) {
    return answer;
  }
  // 40401 to 40403 say which part of a schema's name is unknown. A wrong path gives a plain 404.
  if (status == 404 && answer.is_object() && answer.value("error_code", Json()) > 40400) {
    return std::nullopt;
  }
  const std::string message = address_.Redact(fmt::format(
      "cannot get {}{}: {}", BaseUrl(address_), path,
      !reply.fault.empty() ? reply.fault
                           : fmt::format("it answers with status {}, and no schema", status)));
  if ((!reply.fault.empty() && !reply.is_untrusted) || status == 429 || status >= 500) {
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
  } catch (const Unreadable& error) {
    throw Error("the registry's schema {} cannot be used: {}", id, error.what());
  }
}

}  // namespace silt::sources::messages
