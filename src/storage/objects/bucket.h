#pragma once

#include <cstdint>
#include <cstdlib>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// What a vendor's module in src/stores offers. A module links to nothing else of silt, so all of
// this stands in the header.
namespace silt::storage::objects {

// A request failed. The message holds no secret.
struct RequestError : std::runtime_error {
  static constexpr int kNoReply = 0;
  static constexpr int kNotSent = -1;  // And trying again would not help.

  RequestError(int http_status, std::string vendor_code, const std::string& message)
      : std::runtime_error(message), status(http_status), code(std::move(vendor_code)) {}

  int status;
  std::string code;  // Such as NoSuchKey.
  int64_t retry_after_seconds = 0;
};

struct Object {
  std::string key;
  int64_t size_bytes = 0;
  int64_t modified_ms = 0;
  std::string tag;  // The ETag.
};

struct Download {
  Object object;
  std::string bytes;
};

struct Range {
  int64_t offset = 0;
  int64_t size_bytes = 0;  // It may reach past the end.
};

struct ListRequest {
  std::string prefix;
  // Keys before this one may be left out.
  std::string from;
  // Whether the keys that have a slash after the prefix come as folders.
  bool groups = false;
  std::optional<int> most_entries;
  std::string token;  // Of the page before.
};

struct Page {
  std::vector<Object> objects;
  std::vector<std::string> folders;  // Each ends in a slash.
  std::string token;                 // Empty for the last page.
};

// A put that does not meet it fails with 412.
struct Condition {
  bool is_absent = false;
  std::string tag;
};

// Each call is one request, tried once, which throws RequestError. All are thread-safe.
class Bucket {
 public:
  virtual ~Bucket() = default;

  virtual Download Get(const std::string& key, std::optional<Range> range) = 0;
  virtual Page List(const ListRequest& request) = 0;
  // Returns the object's new tag.
  virtual std::string Put(const std::string& key, std::string_view bytes,
                          const Condition& condition) = 0;
  // With a tag, it fails with 412 if the object has another.
  virtual void Delete(const std::string& key, const std::string& tag) = 0;
  // Has the store copy an object of up to 5 GB. Returns false if it offers no such request.
  virtual bool Copy(const std::string& /*from*/, const std::string& /*to*/) { return false; }

  // Returns the upload's id.
  virtual std::string BeginUpload(const std::string& key) = 0;
  // Parts count from 1. Returns what FinishUpload needs to know of it.
  virtual std::string PutPart(const std::string& key, const std::string& upload, int number,
                              std::string_view bytes) = 0;
  virtual void FinishUpload(const std::string& key, const std::string& upload,
                            const std::vector<std::string>& parts) = 0;
  virtual void AbortUpload(const std::string& key, const std::string& upload) = 0;
};

struct BucketAddress {
  std::string scheme;
  std::string authority;  // As in lake, or lake@account.dfs.core.windows.net.
  // How long a request may make no progress.
  int64_t timeout_seconds = 0;
  std::string certificates_file;  // May be empty.
  // What a catalog has handed out, by the names of the variables that it takes the place of.
  std::map<std::string, std::string> granted;

  // Empty if it is not among them.
  std::string Granted(const std::string& name) const {
    return granted.contains(name) ? granted.at(name) : "";
  }
};

// What the AWS SDK finds in the environment, in a profile or in a role.
struct AwsIdentity {
  std::string key_id;
  std::string secret;
  std::string session_token;
  std::string region;
};

// Empty if it is not set.
inline std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Where Google's own store is reached. It is empty if another one stands in for it.
inline std::string GoogleEndpoint(const BucketAddress& address) {
  const bool has_own_key = !Variable("GCS_ACCESS_KEY_ID").empty() || !address.granted.empty();
  if (address.scheme != "gs" ||
      (!has_own_key && !(Variable("AWS_ENDPOINT_URL_S3") + Variable("AWS_ENDPOINT_URL")).empty())) {
    return "";
  }
  const std::string endpoint = Variable("GCS_ENDPOINT_URL");
  return endpoint.empty() ? "https://storage.googleapis.com" : endpoint;
}

}  // namespace silt::storage::objects

// Each module defines it. The bucket is never destroyed, since the SDKs' threads outlive main.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" silt::storage::objects::Bucket* silt_open_bucket(
    const silt::storage::objects::BucketAddress& address);

// The module for S3 defines it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void silt_find_aws_identity(silt::storage::objects::AwsIdentity& identity);
