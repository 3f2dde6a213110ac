#include "sources/kafka/library.h"

#include <array>

#include "base/error.h"
#include "base/http.h"
#include "base/strings.h"

namespace silt::sources::kafka {
namespace {

using Properties = std::map<std::string, std::string>;

std::string Brokers(const project::Address& address) {
  const std::vector<std::string> ports = Split(address.Part("port"), ',');
  std::vector<std::string> brokers = Split(address.Part("host"), ',');
  for (size_t i = 0; i < brokers.size(); ++i) {
    const std::string port = ports.empty() ? "" : ports[std::min(i, ports.size() - 1)];
    const bool is_ipv6 = std::ranges::count(brokers[i], ':') > 1;
    brokers[i] = (is_ipv6 ? "[" + brokers[i] + "]" : brokers[i]) + (port.empty() ? "" : ":" + port);
  }
  return Join(brokers, ",");
}

Properties PropertiesOf(const project::Address& address) {
  static const Properties kNames = {{"user", "sasl.username"},
                                    {"password", "sasl.password"},
                                    {"sasl.mechanisms", "sasl.mechanism"}};
  Properties properties;
  for (const auto& [key, value] : address.parts) {
    const std::string name = ReplaceAll(key, "_", ".");
    if (name != "host" && name != "port") {
      properties[kNames.contains(name) ? kNames.at(name) : name] = value;
    }
  }
  if (!address.Part("host").empty()) {
    properties.try_emplace("bootstrap.servers", Brokers(address));
  }
  if (address.scheme != "kafka" || !properties.contains("bootstrap.servers")) {
    throw UsageError("the connection {} names no Kafka broker. Write it as kafka://localhost:9092.",
                     address.name);
  }
  // A password goes out in the clear only if that is asked for.
  if (properties.contains("sasl.username")) {
    properties.insert({{"security.protocol", "sasl_ssl"}, {"sasl.mechanism", "PLAIN"}});
  }
  const auto tls = std::ranges::find_if(
      properties, [](const auto& property) { return property.first.starts_with("ssl."); });
  if (tls != properties.end() &&
      !Lower(properties.try_emplace("security.protocol", "ssl").first->second).ends_with("ssl")) {
    throw UsageError(
        "the connection {} sets {}, but its security_protocol has no TLS. Choose ssl or sasl_ssl, "
        "or remove the setting.",
        address.name, tls->first);
  }
  return properties;
}

}  // namespace

const SharedLibrary& Library() {
  static const SharedLibrary kLibrary("librdkafka.so.1");
  return kLibrary;
}

Owned<rd_kafka_conf_t> Configure(const project::Address& address, const std::string& group) {
  Properties properties = PropertiesOf(address);
  for (const auto& fixed : Properties{{"group.id", group},
                                      {"isolation.level", "read_committed"},
                                      {"auto.offset.reset", "error"},
                                      {"enable.auto.commit", "false"},
                                      {"enable.auto.offset.store", "false"},
                                      {"enable.partition.eof", "true"}}) {
    if (!properties.insert(fixed).second) {
      throw UsageError("the connection {} sets {}, which silt decides. Remove it.{}", address.name,
                       fixed.first,
                       fixed.first == "group.id" ? " KAFKA has the option group_id." : "");
    }
  }
  properties.insert({{"client.id", "silt"},
                     {"check.crcs", "true"},
                     {"enable.metrics.push", "false"},
                     {"socket.keepalive.enable", "true"},
                     {"reconnect.backoff.max.ms", "500"},
                     // Other requests to a broker wait behind a fetch.
                     {"fetch.wait.max.ms", "20"},
                     {"fetch.queue.backoff.ms", "5"}});
  if (const std::string file = TrustedCertificatesFile();
      !file.empty() && !properties.contains("ssl.ca.pem")) {
    properties.try_emplace("ssl.ca.location", file);
  }
  Owned<rd_kafka_conf_t> conf(RD(conf_new)(), RD(conf_destroy));
  for (const auto& [name, value] : properties) {
    std::array<char, 512> fault{};
    if (RD(conf_set)(conf.get(), name.c_str(), value.c_str(), fault.data(), fault.size()) !=
        RD_KAFKA_CONF_OK) {
      throw UsageError("in the connection {}: {}. Its settings are those of librdkafka.",
                       address.name, address.Redact(fault.data()));
    }
  }
  RD(conf_set_log_cb)(conf.get(), [](const rd_kafka_t* /*client*/, int /*level*/,
                                     const char* /*facility*/, const char* /*line*/) {});
  return conf;
}

}  // namespace silt::sources::kafka
