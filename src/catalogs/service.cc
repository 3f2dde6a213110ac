#include "catalogs/service.h"

#include <thread>

#include "base/clock.h"
#include "base/strings.h"
#include "storage/credentials.h"
#include "storage/path.h"

namespace silt::catalogs {
namespace {

constexpr int kRequestSeconds = 60;

// Iceberg, Unity, Glue and OAuth each name the parts of an error in their own way.
Reply ReplyOf(const HttpRequest& request, const HttpReply& http) {
  Reply reply{http.fault.empty() ? http.status : 0, Json::parse(http.body, nullptr, false), "",
              http.fault};
  if (!reply.body.is_object()) {
    reply.body = Json::object();
    if (reply.is_ok() && !http.body.empty() && request.method != "DELETE") {
      return {502, Json::object(), "", "its reply is no JSON"};
    }
  }
  const Json& error =
      reply.body.value("error", Json()).is_object() ? reply.body["error"] : reply.body;
  const auto first_of = [&](std::initializer_list<const char*> keys, std::string& text) {
    for (const char* key : keys) {
      if (text.empty() && !reply.is_ok() && error.value(key, Json()).is_string()) {
        text = error[key];
      }
    }
  };
  first_of({"type", "error_code", "__type", "error"}, reply.kind);
  first_of({"message", "Message", "error_description"}, reply.message);
  if (const auto kind = http.headers.find("x-amzn-errortype"); kind != http.headers.end()) {
    reply.kind = Split(kind->second, ':')[0];
  }
  reply.kind.erase(0, reply.kind.rfind('#') + 1);
  return reply;
}

Reply FetchWithRetries(const HttpRequest& request, bool is_repeatable) {
  constexpr unsigned kTries = 5;
  constexpr int64_t kLongestPauseMillis = 30'000;
  for (unsigned tries = 1;; ++tries) {
    HttpReply http = Fetch(request);
    Reply reply = ReplyOf(request, http);
    const bool was_turned_away = reply.status == 429 || reply.kind == "ThrottlingException";
    if (tries == kTries || http.is_untrusted ||
        (!was_turned_away && !(is_repeatable && reply.is_inconclusive()))) {
      return reply;
    }
    const int64_t asked_seconds =
        std::clamp<int64_t>(ParseInteger(http.headers["retry-after"]).value_or(0), 0, 3600);
    std::this_thread::sleep_for(std::chrono::milliseconds(
        std::clamp<int64_t>(1000 * asked_seconds, 50U << tries, kLongestPauseMillis)));
  }
}

}  // namespace

std::string Escaped(std::string_view text) {
  return storage::PercentEncode(text, "-_.~");
}

Service::Service(project::CatalogSettings settings, std::string token_path, std::string signed_as)
    : settings_(std::move(settings)),
      token_path_(std::move(token_path)),
      signed_as_(std::move(signed_as)) {}

std::string Service::Region() const {
  std::string region = settings_.Get("region");
  region = region.empty() ? storage::FindAwsIdentity().region : region;
  if (region.empty()) {
    throw UsageError("the catalog {} needs a region. Set it there, or in AWS_REGION.",
                     settings_.name);
  }
  return region;
}

std::string Service::UrlOf(const std::string& path) const {
  std::string uri = settings_.Get("uri");
  if (uri.empty()) {
    uri = fmt::format("https://{}.{}.amazonaws.com", signed_as_, Region());
  }
  return uri.substr(0, uri.find_last_not_of('/') + 1) + path;
}

std::string Service::FetchToken() {
  const std::string own_uri = settings_.Get("token_uri");
  std::string scope = settings_.Get("scope");
  scope = !scope.empty() ? scope : settings_.type == "unity" ? "all-apis" : "catalog";
  const Json answer = Require(
      "get a token",
      FetchWithRetries({.url = own_uri.empty() ? UrlOf(token_path_) : own_uri,
                        .timeout_seconds = kRequestSeconds,
                        .body = fmt::format(
                            "grant_type=client_credentials&client_id={}&client_secret={}&scope={}",
                            Escaped(settings_.Get("client_id")),
                            Escaped(settings_.Get("client_secret")), Escaped(scope))},
                       true));
  const Json life = answer.value("expires_in", Json());
  token_renews_ms_ =
      NowMillis() + (500 * (life.is_number_unsigned() ? life.get<int32_t>() : int64_t{3600}));
  std::string token = answer.value("access_token", "");
  if (token.empty()) {
    Fail("get a token", {200, {}, "", "the reply has no access_token"});
  }
  KeepSecret(token, "***");
  return token;
}

void Service::Authorize(HttpRequest& request, bool renews) {
  if (!signed_as_.empty()) {
    const storage::objects::AwsIdentity identity = storage::FindAwsIdentity();
    request.user = identity.key_id;
    request.password = identity.secret;
    request.signing = fmt::format("aws:amz:{}:{}", Region(), signed_as_);
    // A refusal of the signature quotes the request.
    if (!identity.session_token.empty()) {
      KeepSecret(identity.session_token, "***");
      request.headers.push_back("x-amz-security-token: " + identity.session_token);
    }
    return;
  }
  const std::scoped_lock lock(mutex_);
  if (!settings_.settings.contains("client_id")) {
    token_ = settings_.Get("token");
  } else if (renews || NowMillis() >= token_renews_ms_) {
    token_ = FetchToken();
  }
  request.token = token_;
}

Reply Service::Send(const std::string& method, const std::string& path, const Json& body,
                    std::vector<std::string> headers, bool is_repeatable) {
  HttpRequest request{.url = UrlOf(path),
                      .timeout_seconds = kRequestSeconds,
                      .method = method,
                      .headers = std::move(headers)};
  if (!body.is_null()) {
    const bool has_own_type = std::ranges::any_of(request.headers, [](const std::string& header) {
      return header.starts_with("Content-Type:");
    });
    (has_own_type ? request.body : request.json) = ToText(body);
  }
  Authorize(request, false);
  Reply reply = FetchWithRetries(request, is_repeatable);
  // A token may have been revoked before its time.
  if ((reply.status == 401 || reply.status == 419) && settings_.settings.contains("client_id")) {
    Authorize(request, true);
    reply = FetchWithRetries(request, is_repeatable);
  }
  return reply;
}

void Service::Fail(std::string_view action, const Reply& reply) const {
  constexpr size_t kLongestMessage = 400;
  const bool is_refused = reply.status == 401 || reply.status == 403;
  const std::string cause =
      reply.status == 0
          ? ""
          : fmt::format(" ({})", Trim(fmt::format("{} {}", reply.status, reply.kind)));
  throw Error(
      "cannot {} in the catalog {}: {}{}.{}", action, settings_.name,
      Utf8Prefix(Redact(reply.message.empty() ? "it refuses" : reply.message), kLongestMessage),
      cause,
      is_refused                ? " Check its credentials in silt.yaml, and their rights."
      : reply.is_inconclusive() ? " Check that it can be reached, and try again."
                                : "");
}

Json Service::Require(std::string_view action, Reply reply) const {
  if (!reply.is_ok()) {
    Fail(action, reply);
  }
  return std::move(reply.body);
}

}  // namespace silt::catalogs
