// The SDK finds the credentials, and libcurl signs the requests.

#include "sources/kinesis/client.h"

#include <cmath>
#include <ctime>
#include <thread>

#include "base/base64.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/strings.h"
#include "storage/credentials.h"

namespace silt::sources::kinesis {
namespace {

using storage::objects::Variable;

std::string FirstGiven(std::initializer_list<std::string> choices) {
  const auto* found = std::ranges::find(choices, false, &std::string::empty);
  return found == choices.end() ? "" : *found;
}

int64_t MillisOf(const Json& seconds) {
  return std::llround(seconds.get<double>() * 1000);
}

std::optional<int64_t> DateOf(const HttpReply& reply) {
  std::tm parts{};
  const auto date = reply.headers.find("date");
  if (date == reply.headers.end() ||
      strptime(date->second.c_str(), "%a, %d %b %Y %H:%M:%S", &parts) == nullptr) {
    return std::nullopt;
  }
  return int64_t{timegm(&parts)} * 1000;
}

// As in ExpiredIteratorException. Some servers put a namespace before it.
std::string ErrorKindOf(const Json& body) {
  const Json kind = body.is_object() ? body.value("__type", Json()) : Json();
  return kind.is_string() ? Split(kind.get<std::string>(), '#').back() : "";
}

bool IsThrottling(const HttpReply& reply, std::string_view kind) {
  return reply.status == 429 ||
         ContainsIgnoreCase({"ProvisionedThroughputExceededException", "LimitExceededException",
                             "KMSThrottlingException", "ThrottlingException"},
                            kind);
}

Shard ShardOf(const Json& listed) {
  Shard shard{
      .id = listed.at("ShardId"),
      .first_hash_key = listed.at("HashKeyRange").at("StartingHashKey"),
      .last_hash_key = listed.at("HashKeyRange").at("EndingHashKey"),
      .is_closed = Member<std::string>(listed.at("SequenceNumberRange"), "EndingSequenceNumber")
                       .has_value()};
  for (const char* name : {"ParentShardId", "AdjacentParentShardId"}) {
    if (auto parent = Member<std::string>(listed, name)) {
      shard.parents.push_back(*std::move(parent));
    }
  }
  return shard;
}

}  // namespace

bool Precedes(std::string_view a, std::string_view b) {
  return std::pair(a.size(), a) < std::pair(b.size(), b);
}

Client::Client(project::Address address, std::string stream)
    : address_(std::move(address)), stream_(std::move(stream)) {
  const std::vector<std::string> known = {"host", "region",   "endpoint",
                                          "user", "password", "token"};
  if (address_.scheme != "kinesis") {
    throw UsageError("the connection {} is not to Kinesis. Write it as kinesis://eu-west-1.",
                     address_.name);
  }
  for (const auto& [key, value] : address_.parts) {
    if (!ContainsIgnoreCase(known, key)) {
      throw UsageError("a connection to Kinesis has no setting {}. {}", key,
                       key == "port" ? "Give a server's URL as endpoint." : Suggest(key, known));
    }
  }
  const std::vector<std::string> arn = Split(stream_, ':');
  region_ =
      FirstGiven({arn.size() > 3 ? arn[3] : "", address_.Part("region"), address_.Part("host")});
  region_ = region_.empty() ? storage::FindAwsIdentity().region : region_;
  if (region_.empty() ||
      !std::ranges::all_of(region_, [](char c) { return IsLetter(c) || IsDigit(c) || c == '-'; })) {
    throw UsageError("the connection {} needs a region. Write it as kinesis://eu-west-1.",
                     address_.name);
  }
  endpoint_ = FirstGiven({address_.Part("endpoint"), Variable("AWS_ENDPOINT_URL_KINESIS"),
                          Variable("AWS_ENDPOINT_URL"),
                          fmt::format("https://kinesis.{}.amazonaws.com{}", region_,
                                      region_.starts_with("cn-") ? ".cn" : "")});
}

HttpRequest Client::RequestFor(std::string_view action, const Json& arguments) const {
  const storage::objects::AwsIdentity identity =
      address_.Part("user").empty()
          ? storage::FindAwsIdentity()
          : storage::objects::AwsIdentity{address_.Part("user"), address_.Part("password"),
                                          address_.Part("token")};
  HttpRequest request{.url = endpoint_,
                      .timeout_seconds = 60,
                      .user = identity.key_id,
                      .password = identity.secret,
                      .authority_file = Variable("AWS_CA_BUNDLE"),
                      .body = ToText(arguments),
                      .headers = {"Content-Type: application/x-amz-json-1.1",
                                  fmt::format("X-Amz-Target: Kinesis_20131202.{}", action)},
                      .signing = fmt::format("aws:amz:{}:kinesis", region_)};
  // A refusal of the signature quotes the request.
  if (!identity.session_token.empty()) {
    KeepSecret(identity.session_token, "***");
    request.headers.push_back("x-amz-security-token: " + identity.session_token);
  }
  return request;
}

Json Client::Call(std::string_view action, const Json& arguments, std::string_view expected) {
  // A shard that has given 10 MB refuses for five seconds.
  constexpr unsigned kThrottledTries = 9;
  constexpr unsigned kFailedTries = 3;
  for (unsigned tries = 1;; ++tries) {
    const HttpReply reply = Fetch(RequestFor(action, arguments));
    Json body = Json::parse(reply.body, nullptr, false);
    if (const auto date_ms = DateOf(reply)) {
      clock_lead_ms_ = *date_ms - silt::NowMillis();
    }
    if (reply.fault.empty() && reply.status == 200 && body.is_object()) {
      return body;
    }
    const std::string kind = ErrorKindOf(body);
    if (!kind.empty() && kind == expected) {
      return nullptr;
    }
    const bool is_throttled = IsThrottling(reply, kind);
    const bool may_pass =
        is_throttled || reply.status >= 500 || (!reply.fault.empty() && !reply.is_untrusted);
    if (may_pass && tries < (is_throttled ? kThrottledTries : kFailedTries)) {
      // At random, so that the readers of a shard do not collide again.
      const uint64_t pause_ms = uint64_t{25} << tries;
      std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms + (RandomBits() % pause_ms)));
      continue;
    }
    const std::string detail =
        !reply.fault.empty() ? reply.fault
        : kind.empty()
            ? fmt::format("it answers with status {}, and not as Kinesis does", reply.status)
            : fmt::format("{} ({})", ToText(body.value("message", body.value("Message", Json("")))),
                          kind);
    const std::string cause = Redact(address_.Redact(
        fmt::format("cannot read the stream {} of {}: {}", stream_, address_.name, detail)));
    if (may_pass) {
      throw TransientError("{}", cause);
    }
    throw Error(
        "{}. Check the stream's name, that connection's region and credentials, and the right to "
        "kinesis:{}.",
        cause, action);
  }
}

Json Client::Naming() const {
  return {{stream_.starts_with("arn:") ? "StreamARN" : "StreamName", stream_}};
}

Stream Client::Describe() {
  const Json summary = Call("DescribeStreamSummary", Naming()).at("StreamDescriptionSummary");
  Stream stream{.created_ms = MillisOf(summary.at("StreamCreationTimestamp")),
                .retention_ms = summary.at("RetentionPeriodHours").get<int64_t>() * kMillisPerHour};
  for (Json arguments = Naming(); !arguments.is_null();) {
    const Json page = Call("ListShards", arguments);
    std::ranges::transform(page.at("Shards"), std::back_inserter(stream.shards), ShardOf);
    const auto token = Member<std::string>(page, "NextToken");
    arguments = token ? Json{{"NextToken", *token}} : Json();
  }
  return stream;
}

std::optional<std::string> Client::OpenShard(const std::string& shard, const Seek& seek) {
  Json arguments = Naming();
  arguments.update({{"ShardId", shard}, {"ShardIteratorType", "TRIM_HORIZON"}});
  if (seek.after_sequence) {
    arguments.update({{"ShardIteratorType", "AFTER_SEQUENCE_NUMBER"},
                      {"StartingSequenceNumber", *seek.after_sequence}});
  } else if (seek.at_ms) {
    arguments.update({{"ShardIteratorType", "AT_TIMESTAMP"},
                      {"Timestamp", static_cast<double>(*seek.at_ms) / 1000}});
  }
  return Member<std::string>(Call("GetShardIterator", arguments), "ShardIterator");
}

std::optional<Page> Client::Read(const std::string& iterator, int64_t most_records) {
  Json arguments = stream_.starts_with("arn:") ? Naming() : Json::object();
  arguments.update({{"ShardIterator", iterator}, {"Limit", most_records}});
  const int64_t asked_ms = NowMillis();
  const Json reply = Call("GetRecords", arguments, "ExpiredIteratorException");
  if (reply.is_null()) {
    return std::nullopt;
  }
  Page page{.next_iterator = Member<std::string>(reply, "NextShardIterator"),
            .behind_ms = Member<int64_t>(reply, "MillisBehindLatest").value_or(0),
            .asked_ms = asked_ms};
  for (const Json& record : reply.at("Records")) {
    auto data = DecodeBase64(record.at("Data").get_ref<const std::string&>());
    if (!data) {
      throw Error("{} gives a record of {} that is not in Base64", address_.name, stream_);
    }
    page.records.push_back({record.at("SequenceNumber"),
                            Member<std::string>(record, "PartitionKey").value_or(""),
                            *std::move(data), MillisOf(record.at("ApproximateArrivalTimestamp"))});
  }
  return page;
}

int64_t Client::NowMillis() const {
  return silt::NowMillis() + clock_lead_ms_;
}

}  // namespace silt::sources::kinesis
