// abfss://, through the Azure SDK and the Blob service, which every storage account has.

#include "storage/objects/bucket.h"

#include <azure/core/base64.hpp>
#include <azure/core/uuid.hpp>
#include <azure/identity/default_azure_credential.hpp>
#include <azure/storage/blobs.hpp>

#include "stores/azure/transport.h"

namespace silt::storage::objects {
namespace {

namespace blobs = Azure::Storage::Blobs;

int64_t MillisOf(const Azure::DateTime& time) {
  const auto since = std::chrono::system_clock::time_point(time).time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(since).count();
}

Azure::Core::IO::MemoryBodyStream StreamOf(std::string_view bytes) {
  return Azure::Core::IO::MemoryBodyStream(reinterpret_cast<const uint8_t*>(bytes.begin()),
                                           bytes.size());
}

blobs::BlobContainerClient Connect(const BucketAddress& address) {
  const std::string container = address.authority.substr(0, address.authority.find('@'));
  std::string host = address.authority.substr(container.size() + 1);
  const std::string account = host.substr(0, host.find('.'));
  blobs::BlobClientOptions options;
  options.Retry.MaxRetries = 0;
  options.Transport.Transport = MakeTransport(address);
  const std::string granted = address.Granted("AZURE_STORAGE_SAS_TOKEN");
  if (const std::string text = Variable("AZURE_STORAGE_CONNECTION_STRING");
      !text.empty() && granted.empty()) {
    if (text.find("AccountName=") != std::string::npos &&
        (text + ";").find("AccountName=" + account + ";") == std::string::npos) {
      throw RequestError(RequestError::kNotSent, "",
                         "AZURE_STORAGE_CONNECTION_STRING is not for the account " + account);
    }
    return blobs::BlobContainerClient::CreateFromConnectionString(text, container, options);
  }
  if (host == account) {
    host += ".blob.core.windows.net";
  } else if (host.starts_with(account + ".dfs.")) {
    host.replace(account.size() + 1, 3, "blob");
  }
  const std::string url = "https://" + host + "/" + container;
  if (const std::string key = Variable("AZURE_STORAGE_KEY"); !key.empty() && granted.empty()) {
    return blobs::BlobContainerClient(
        url, std::make_shared<Azure::Storage::StorageSharedKeyCredential>(account, key), options);
  }
  if (const std::string token = granted.empty() ? Variable("AZURE_STORAGE_SAS_TOKEN") : granted;
      !token.empty()) {
    return blobs::BlobContainerClient(url + (token.starts_with('?') ? "" : "?") + token, options);
  }
  return blobs::BlobContainerClient(
      url, std::make_shared<Azure::Identity::DefaultAzureCredential>(), options);
}

// An account with a hierarchical namespace lists its folders as blobs with this mark.
void AddBlobs(const std::vector<blobs::Models::BlobItem>& items, Page& page) {
  for (const blobs::Models::BlobItem& item : items) {
    if (item.Details.Metadata.contains("hdi_isfolder")) {
      page.folders.push_back(item.Name + "/");
    } else {
      page.objects.push_back({item.Name, item.BlobSize, MillisOf(item.Details.LastModified),
                              item.Details.ETag.ToString()});
    }
  }
}

class AzureBucket final : public Bucket {
 public:
  explicit AzureBucket(const BucketAddress& address) : container_(Connect(address)) {}

  Download Get(const std::string& key, std::optional<Range> range) override {
    blobs::DownloadBlobOptions options;
    if (range) {
      options.Range = {range->offset, range->size_bytes};
    }
    Download download;
    Ask([&] {
      const auto result = container_.GetBlobClient(key).Download(options).Value;
      download.object = {key, result.BlobSize, MillisOf(result.Details.LastModified),
                         result.Details.ETag.ToString()};
      std::string& bytes = download.bytes;
      bytes.resize(result.BodyStream->Length());
      bytes.resize(
          result.BodyStream->ReadToCount(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()));
    });
    return download;
  }

  Page List(const ListRequest& request) override {
    blobs::ListBlobsOptions options{.Prefix = request.prefix,
                                    .Include = blobs::Models::ListBlobsIncludeFlags::Metadata};
    if (request.most_entries) {
      options.PageSizeHint = *request.most_entries;
    }
    if (!request.token.empty()) {
      options.ContinuationToken = request.token;
    } else if (!request.from.empty()) {
      options.StartFrom = request.from;
    }
    Page page;
    Ask([&] {
      if (request.groups) {
        const auto result = container_.ListBlobsByHierarchy("/", options);
        page = {.folders = result.BlobPrefixes, .token = result.NextPageToken.ValueOr("")};
        AddBlobs(result.Blobs, page);
      } else {
        const auto result = container_.ListBlobs(options);
        page = {.token = result.NextPageToken.ValueOr("")};
        AddBlobs(result.Blobs, page);
      }
    });
    return page;
  }

  std::string Put(const std::string& key, std::string_view bytes,
                  const Condition& condition) override {
    blobs::UploadBlockBlobOptions options;
    if (condition.is_absent) {
      options.AccessConditions.IfNoneMatch = Azure::ETag::Any();
    } else if (!condition.tag.empty()) {
      options.AccessConditions.IfMatch = Azure::ETag(condition.tag);
    }
    std::string tag;
    Ask([&] {
      auto body = StreamOf(bytes);
      tag = container_.GetBlockBlobClient(key).Upload(body, options).Value.ETag.ToString();
    });
    return tag;
  }

  void Delete(const std::string& key, const std::string& tag) override {
    blobs::DeleteBlobOptions options;
    if (!tag.empty()) {
      options.AccessConditions.IfMatch = Azure::ETag(tag);
    }
    Ask([&] { container_.GetBlobClient(key).Delete(options); });
  }

  // Blocks need no upload, and those that are never committed are dropped after a week.
  std::string BeginUpload(const std::string& /*key*/) override {
    return Azure::Core::Uuid::CreateUuid().ToString();
  }
  void AbortUpload(const std::string& /*key*/, const std::string& /*upload*/) override {}

  std::string PutPart(const std::string& key, const std::string& upload, int number,
                      std::string_view bytes) override {
    // All of a blob's ids must have one length.
    const std::string name = upload + std::to_string(100'000 + number);
    const std::string id = Azure::Core::Convert::Base64Encode({name.begin(), name.end()});
    Ask([&] {
      auto body = StreamOf(bytes);
      container_.GetBlockBlobClient(key).StageBlock(id, body);
    });
    return id;
  }

  void FinishUpload(const std::string& key, const std::string& /*upload*/,
                    const std::vector<std::string>& parts) override {
    Ask([&] { container_.GetBlockBlobClient(key).CommitBlockList(parts); });
  }

 private:
  static void Ask(const std::function<void()>& request) {
    try {
      request();
    } catch (const Azure::Core::Http::TransportException& error) {
      throw RequestError(RequestError::kNoReply, "", error.what());
    } catch (const Azure::Core::RequestFailedException& error) {
      throw RequestError(
          error.ErrorCode == "BlobAlreadyExists" ? 412 : static_cast<int>(error.StatusCode),
          error.ErrorCode, error.Message.empty() ? error.ReasonPhrase : error.Message);
    } catch (const Azure::Core::Credentials::AuthenticationException&) {
      throw RequestError(401, "", "no credentials for Azure were found, or they were refused");
    } catch (const std::exception& error) {
      throw RequestError(RequestError::kNotSent, "", error.what());
    }
  }

  blobs::BlobContainerClient container_;
};

}  // namespace
}  // namespace silt::storage::objects

silt::storage::objects::Bucket* silt_open_bucket(
    const silt::storage::objects::BucketAddress& address) {
  using silt::storage::objects::RequestError;
  try {
    return new silt::storage::objects::AzureBucket(address);
  } catch (const RequestError&) {
    throw;
  } catch (const std::exception&) {
    // The SDK's message might quote a secret.
    throw RequestError(RequestError::kNotSent, "", "the AZURE_STORAGE_* variables are malformed");
  }
}
