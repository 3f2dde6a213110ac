#include "storage/objects/google_writes.h"

#include "base/http.h"
#include "base/strings.h"
#include "storage/credentials.h"
#include "storage/path.h"

namespace silt::storage::objects {
namespace {

std::string XmlElement(const std::string& xml, const std::string& name) {
  const size_t open = xml.find("<" + name + ">");
  const size_t start = open == std::string::npos ? xml.size() : open + name.size() + 2;
  return xml.substr(start, xml.find('<', start) - start);
}

HttpReply AskGoogle(const BucketAddress& address, const std::string& key, HttpRequest request) {
  request.url =
      JoinPath(JoinPath(GoogleEndpoint(address), address.authority), PercentEncode(key, "-_.~/"));
  request.timeout_seconds = static_cast<int>(address.timeout_seconds);
  request.token = address.Granted("GCS_TOKEN");
  if (request.token.empty()) {
    AwsIdentity identity{Variable("GCS_ACCESS_KEY_ID"), Variable("GCS_SECRET_ACCESS_KEY")};
    identity = identity.key_id.empty() ? FindAwsIdentity() : identity;
    request.user = identity.key_id;
    request.password = identity.secret;
    request.signing = "goog:goog:auto:storage";
    request.headers.emplace_back("x-goog-content-sha256: UNSIGNED-PAYLOAD");
  }
  HttpReply reply = Fetch(request);
  if (!reply.fault.empty()) {
    throw RequestError(RequestError::kNoReply, "", reply.fault);
  }
  if (reply.status >= 300) {
    throw RequestError(reply.status, XmlElement(reply.body, "Code"),
                       XmlElement(reply.body, "Message"));
  }
  return reply;
}

// The header that states the condition.
std::string GenerationMatch(const BucketAddress& address, const std::string& key,
                            const Condition& condition) {
  std::string generation = "0";  // That of an object which does not exist.
  if (!condition.is_absent) {
    HttpReply present = AskGoogle(address, key, {.method = "HEAD"});
    generation = present.headers["x-goog-generation"];
    if (present.headers["etag"] != condition.tag || generation.empty()) {
      throw RequestError(412, "PreconditionFailed", "the object has changed");
    }
  }
  return "x-goog-if-generation-match: " + generation;
}

}  // namespace

std::string PutToGoogle(const BucketAddress& address, const std::string& key,
                        std::string_view bytes, const Condition& condition) {
  return AskGoogle(address, key,
                   {.method = "PUT",
                    .body = std::string(bytes),
                    .headers = {"Content-Type: application/octet-stream",
                                GenerationMatch(address, key, condition)}})
      .headers["etag"];
}

void DeleteFromGoogle(const BucketAddress& address, const std::string& key,
                      const std::string& tag) {
  AskGoogle(address, key,
            {.method = "DELETE", .headers = {GenerationMatch(address, key, {.tag = tag})}});
}

}  // namespace silt::storage::objects
