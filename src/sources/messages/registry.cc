#include "sources/messages/registry.h"

#include "base/base64.h"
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

void Registry::AddReferenced(const Json& entry, std::set<std::string>& seen, Texts& texts) const {
  for (const Json& reference : entry.value("references", Json())) {
    const std::string path =
        fmt::format("subjects/{}/versions/{}", Escaped(reference.value("subject", "")),
                    reference.value("version", int64_t{0}));
    if (!seen.insert(path + " " + reference.value("name", "")).second) {
      continue;
    }
    // A version that was deleted softly is still there for the messages that need it.
    const auto referenced = Get(path + "?deleted=true");
    if (!referenced) {
      throw Error("a schema refers to {}, which the registry does not have. Register it.", path);
    }
    AddReferenced(*referenced, seen, texts);
    texts.emplace_back(reference.value("name", ""), referenced->at("schema"));
  }
}

Registry::Texts Registry::Download(Format format, const SchemaName& name) const {
  const auto entry = Get(fmt::format("schemas/{}/{}", name.id ? "ids" : "guids", name.text));
  Texts texts;
  if (entry && EqualsIgnoreCase(Member<std::string>(*entry, "schemaType").value_or("AVRO"),
                                FormatName(format))) {
    std::set<std::string> seen;
    AddReferenced(*entry, seen, texts);
    texts.emplace_back("the schema", entry->at("schema"));
  }
  return texts;
}

std::unique_ptr<WriterSchema> Registry::MakeAvro(const SchemaName& name) const {
  const Texts texts = Download(Format::kAvro, name);
  if (texts.empty()) {
    return nullptr;
  }
  const auto all = std::views::values(texts);
  return MakeAvroSchema(all.back(), {all.begin(), all.end() - 1});
}

std::unique_ptr<WriterSchema> Registry::MakeProtobuf(const SchemaName& name) {
  if (!protobuf_types_.contains(name.text)) {
    const Texts texts = Download(Format::kProtobuf, name);
    if (texts.empty()) {
      return nullptr;
    }
    // Some serializers register a file descriptor in Base64, which some registries hand back so.
    std::vector<ProtobufFile> files;
    for (const auto& [file, text] : std::views::reverse(texts)) {
      const auto descriptor = DecodeBase64(text);
      files.push_back({file, descriptor.value_or(text), descriptor.has_value()});
    }
    protobuf_types_.emplace(name.text, ReadProtobufTypes(files));
  }
  return MakeProtobufSchema(protobuf_types_.at(name.text), name.indexes);
}

const WriterSchema* Registry::Find(Format format, std::string_view name) {
  const std::pair key(format, std::string(name));
  if (const auto known = schemas_.find(key); known != schemas_.end()) {
    return known->second.get();
  }
  const SchemaName parts(name);
  try {
    auto schema = format == Format::kAvro ? MakeAvro(parts) : MakeProtobuf(parts);
    return schema ? schemas_.emplace(key, std::move(schema)).first->second.get() : nullptr;
  } catch (const Unreadable& error) {
    throw Error("the registry's schema {} cannot be used: {}", parts.text, error.what());
  }
}

}  // namespace silt::sources::messages
