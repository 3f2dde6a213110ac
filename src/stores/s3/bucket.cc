// s3:// and gs://, through the AWS SDK.

#include "storage/objects/bucket.h"

#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProvider.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/config/ConfigAndCredentialsCacheManager.h>
#include <aws/core/utils/HashingUtils.h>
#include <aws/core/utils/StringUtils.h>
#include <aws/core/utils/stream/PreallocatedStreamBuf.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CopyObjectRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <sstream>

namespace silt::storage::objects {
namespace {

namespace model = Aws::S3::Model;
using Aws::S3::S3Client;

template <typename Outcome>
auto ResultOf(Outcome outcome) {
  if (outcome.IsSuccess()) {
    return outcome.GetResultWithOwnership();
  }
  const auto& cause = outcome.GetError();
  int status = static_cast<int>(cause.GetResponseCode());
  // A reply that began well may break off, or end in an error.
  if (status < 300) {
    const bool was_sent = status >= 200 || cause.ShouldRetry();
    status = was_sent ? RequestError::kNoReply : RequestError::kNotSent;
  }
  RequestError error(status, cause.GetExceptionName(), cause.GetMessage());
  const auto headers = cause.GetResponseHeaders();
  if (const auto wait = headers.find("retry-after"); wait != headers.end()) {
    error.retry_after_seconds = std::strtoll(wait->second.c_str(), nullptr, 10);
  }
  throw RequestError(error);
}

// A request's body, without a copy.
class Body final : private Aws::Utils::Stream::PreallocatedStreamBuf, public Aws::IOStream {
 public:
  explicit Body(std::string_view bytes)
      : PreallocatedStreamBuf(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.begin())),
                              bytes.size()),
        Aws::IOStream(static_cast<PreallocatedStreamBuf*>(this)) {}
};

void StartSdk() {
  static const auto* const kOptions = [] {
    auto* options = new Aws::SDKOptions;
    options->httpOptions.preservePathSeparators = true;
    options->httpOptions.compliantRfc3986Encoding = true;
    Aws::InitAPI(*options);
    return options;
  }();
  static_cast<void>(kOptions);
}

// Unless the SDK is to find them. With a key of its own, Google's store can be used beside S3.
std::optional<Aws::Auth::AWSCredentials> OwnCredentials(const BucketAddress& address) {
  if (!address.granted.empty()) {
    return Aws::Auth::AWSCredentials(address.Granted("AWS_ACCESS_KEY_ID"),
                                     address.Granted("AWS_SECRET_ACCESS_KEY"),
                                     address.Granted("AWS_SESSION_TOKEN"));
  }
  const std::string id = Variable("GCS_ACCESS_KEY_ID");
  if (address.scheme != "gs" || id.empty()) {
    return std::nullopt;
  }
  return Aws::Auth::AWSCredentials(id, Variable("GCS_SECRET_ACCESS_KEY"));
}

std::string FirstOf(std::initializer_list<std::string> choices) {
  const auto* found = std::ranges::find(choices, false, &std::string::empty);
  return found == choices.end() ? "" : *found;
}

std::string ChosenRegion() {
  return FirstOf({Variable("AWS_REGION"), Variable("AWS_DEFAULT_REGION"),
                  Aws::Config::GetCachedConfigValue(Aws::Auth::GetConfigProfileName(), "region")});
}

Aws::S3::S3ClientConfiguration Configure(const BucketAddress& address, const std::string& region) {
  StartSdk();
  // Asking the instance for its region takes seconds where there is none. It is still asked for
  // credentials, if nothing else has any.
  Aws::S3::S3ClientConfiguration config(Aws::Client::ClientConfigurationInitValues{true});
  config.disableIMDS = false;
  config.credentialProviderConfig.imdsConfig.disableImds = false;
  const std::string endpoint =
      FirstOf({GoogleEndpoint(address), address.Granted("AWS_ENDPOINT_URL"),
               Variable("AWS_ENDPOINT_URL_S3"), Variable("AWS_ENDPOINT_URL")});
  if (!endpoint.empty()) {
    config.endpointOverride = endpoint;
    config.useVirtualAddressing = false;
  }
  if (!region.empty()) {
    config.region = region;
  } else if (endpoint.empty() && ChosenRegion().empty()) {
    config.region = "aws-global";  // The SDK then follows S3 to the bucket's region.
  }
  const std::string bundle = Variable("AWS_CA_BUNDLE");
  config.caFile = bundle.empty() ? address.certificates_file : bundle;
  config.allowSystemProxy = true;
  config.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(0);
  config.requestTimeoutMs = 1000 * address.timeout_seconds;
  config.connectTimeoutMs = std::min<int64_t>(5000, config.requestTimeoutMs);
  config.maxConnections = 64;
  config.disableExpectHeader = true;
  // Many compatible stores reject checksums that trail the body.
  config.checksumConfig = {Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED,
                           Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED};
  return config;
}

std::shared_ptr<Aws::S3::S3Client> ClientFor(const BucketAddress& address,
                                             const std::string& region) {
  const auto config = Configure(address, region);
  const auto key = OwnCredentials(address);
  return key ? std::make_shared<Aws::S3::S3Client>(*key, nullptr, config)
             : std::make_shared<Aws::S3::S3Client>(config);
}

// It has the caller try again, now that the bucket is known better.
[[noreturn]] void FailForAnotherTry(const std::string& cause) {
  throw RequestError(RequestError::kNoReply, "", cause);
}

class S3Bucket final : public Bucket {
  // A bucket in another region than was chosen names that in its refusal.
  template <typename Method, typename Request>
  auto Send(Method method, Request&& request) {
    if (const std::string token = address_.Granted("GCS_TOKEN"); !token.empty()) {
      request.SetAdditionalCustomHeaderValue("authorization", "Bearer " + token);
    }
    std::unique_lock lock(mutex_);
    const std::shared_ptr<S3Client> client = client_;
    const std::string tried = region_;
    lock.unlock();
    auto outcome = std::invoke(method, *client, std::forward<Request>(request));
    if (!outcome.IsSuccess()) {
      auto headers = outcome.GetError().GetResponseHeaders();
      const std::string region = headers["x-amz-bucket-region"];
      const auto status = static_cast<int>(outcome.GetError().GetResponseCode());
      if (!region.empty() && region != tried && (status == 301 || status == 400)) {
        lock.lock();
        client_ = ClientFor(address_, region_ = region);
        FailForAnotherTry("the bucket lies in " + region);
      }
    }
    return ResultOf(std::move(outcome));
  }

  // Object Lock wants a checksum, which costs too much to send to every bucket.
  template <typename Method, typename Request>
  std::string Upload(Method method, Request& request, std::string_view bytes) {
    using Aws::Utils::HashingUtils;
    const bool has_checksum = needs_checksums_;
    if (Body body(bytes); has_checksum) {
      request.SetContentMD5(HashingUtils::Base64Encode(HashingUtils::CalculateMD5(body)));
    }
    request.SetBody(std::make_shared<Body>(bytes));
    try {
      return Send(method, request).GetETag();
    } catch (const RequestError& error) {
      const std::string cause = Aws::Utils::StringUtils::ToLower(error.what());
      if (has_checksum || error.status != 400 || cause.find("content-md5") == std::string::npos) {
        throw;
      }
      needs_checksums_ = true;
      FailForAnotherTry(error.what());
    }
  }

 public:
  explicit S3Bucket(const BucketAddress& address)
      : address_(address),
        name_(address.authority),
        region_(address.Granted("AWS_REGION")),
        client_(ClientFor(address, region_)) {}

  Download Get(const std::string& key, std::optional<Range> range) override {
    auto request = For<model::GetObjectRequest>(key);
    if (range) {
      request.SetRange("bytes=" + std::to_string(range->offset) + "-" +
                       std::to_string(range->offset + range->size_bytes - 1));
    }
    const auto result = Send(&S3Client::GetObject, request);
    std::string bytes(result.GetContentLength(), '\0');
    bytes.resize(result.GetBody().read(bytes.data(), std::ssize(bytes)).gcount());
    // As in "bytes 0-9/1234".
    const std::string& span = result.GetContentRange();
    const int64_t size = span.empty()
                             ? result.GetContentLength()
                             : std::strtoll(span.c_str() + (span.rfind('/') + 1), nullptr, 10);
    return {{key, size, result.GetLastModified().Millis(), result.GetETag()}, std::move(bytes)};
  }

  Page List(const ListRequest& wanted) override {
    model::ListObjectsV2Request request;
    // XML cannot hold every character that a key may.
    request.WithBucket(name_).WithPrefix(wanted.prefix).WithEncodingType(model::EncodingType::url);
    if (wanted.groups) {
      request.SetDelimiter("/");
    }
    if (wanted.most_entries) {
      request.SetMaxKeys(*wanted.most_entries);
    }
    if (!wanted.token.empty()) {
      request.SetContinuationToken(wanted.token);
    } else if (wanted.from.size() > wanted.prefix.size() + 1) {
      request.SetStartAfter(wanted.from.substr(0, wanted.from.size() - 1));
    }
    const auto result = Send(&S3Client::ListObjectsV2, request);
    const auto decode = [&](std::string key) {
      if (result.GetEncodingType() != model::EncodingType::url) {
        return key;
      }
      std::ranges::replace(key, '+', ' ');
      return Aws::Utils::StringUtils::URLDecode(key.c_str());
    };
    Page page{.token = result.GetIsTruncated() ? result.GetNextContinuationToken() : ""};
    for (const model::Object& object : result.GetContents()) {
      page.objects.push_back({decode(object.GetKey()), object.GetSize(),
                              object.GetLastModified().Millis(), object.GetETag()});
    }
    for (const model::CommonPrefix& folder : result.GetCommonPrefixes()) {
      page.folders.push_back(decode(folder.GetPrefix()));
    }
    return page;
  }

  std::string Put(const std::string& key, std::string_view bytes,
                  const Condition& condition) override {
    auto request = For<model::PutObjectRequest>(key);
    if (condition.is_absent) {
      request.SetIfNoneMatch("*");
    } else if (!condition.tag.empty()) {
      request.SetIfMatch(condition.tag);
    }
    return Upload(&S3Client::PutObject, request, bytes);
  }

  void Delete(const std::string& key, const std::string& tag) override {
    auto request = For<model::DeleteObjectRequest>(key);
    if (!tag.empty()) {
      request.SetIfMatch(tag);
    }
    Send(&S3Client::DeleteObject, request);
  }

  bool Copy(const std::string& from, const std::string& to) override {
    // The SDK escapes the source's name.
    Send(&S3Client::CopyObject,
         For<model::CopyObjectRequest>(to).WithCopySource(name_ + "/" + from));
    return true;
  }

  std::string BeginUpload(const std::string& key) override {
    return Send(&S3Client::CreateMultipartUpload, For<model::CreateMultipartUploadRequest>(key))
        .GetUploadId();
  }

  std::string PutPart(const std::string& key, const std::string& upload, int number,
                      std::string_view bytes) override {
    auto request = For<model::UploadPartRequest>(key);
    request.WithUploadId(upload).WithPartNumber(number);
    return Upload(&S3Client::UploadPart, request, bytes);
  }

  void FinishUpload(const std::string& key, const std::string& upload,
                    const std::vector<std::string>& parts) override {
    model::CompletedMultipartUpload all;
    int number = 0;
    for (const std::string& tag : parts) {
      all.AddParts(model::CompletedPart().WithETag(tag).WithPartNumber(++number));
    }
    auto request = For<model::CompleteMultipartUploadRequest>(key);
    Send(&S3Client::CompleteMultipartUpload, request.WithUploadId(upload).WithMultipartUpload(all));
  }

  void AbortUpload(const std::string& key, const std::string& upload) override {
    Send(&S3Client::AbortMultipartUpload,
         For<model::AbortMultipartUploadRequest>(key).WithUploadId(upload));
  }

 private:
  template <typename Request>
  Request For(const std::string& key) const {
    Request request;
    request.WithBucket(name_).WithKey(key);
    return request;
  }

  BucketAddress address_;
  std::string name_;
  std::atomic<bool> needs_checksums_ = false;
  std::mutex mutex_;
  std::string region_;
  std::shared_ptr<S3Client> client_;
};

}  // namespace
}  // namespace silt::storage::objects

silt::storage::objects::Bucket* silt_open_bucket(
    const silt::storage::objects::BucketAddress& address) {
  return new silt::storage::objects::S3Bucket(address);
}

void silt_find_aws_identity(silt::storage::objects::AwsIdentity& identity) {
  silt::storage::objects::StartSdk();
  static auto* const kChain = new Aws::Auth::DefaultAWSCredentialsProviderChain;
  const Aws::Auth::AWSCredentials found = kChain->GetAWSCredentials();
  identity = {found.GetAWSAccessKeyId(), found.GetAWSSecretKey(), found.GetSessionToken(),
              silt::storage::objects::ChosenRegion()};
}
