#include "storage/objects/client.h"

#include <thread>

#include "base/hash.h"
#include "base/http.h"
#include "base/ids.h"
#include "base/shared_library.h"
#include "base/strings.h"
#include "storage/objects/google_writes.h"
#include "storage/path.h"

namespace silt::storage::objects {
namespace {

bool MayPass(const RequestError& error) {
  const int status = error.status;
  return status == RequestError::kNoReply || status == 408 || status == 429 ||
         (status >= 500 && status != 501) ||
         ContainsIgnoreCase(
             {"ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "IncompleteBody"},
             error.code);
}

bool LacksBucket(const RequestError& error) {
  return error.code == "NoSuchBucket" || error.code == "ContainerNotFound";
}

bool LacksObject(const RequestError& error) {
  return error.status == 404 && !LacksBucket(error);
}

// Between a half and all of a time that doubles, so that clients which failed together part ways.
void Pause(unsigned failures, const RequestError& error) {
  constexpr int64_t kLongestMillis = 20'000;
  const uint64_t most_ms = uint64_t{25} << failures;
  const auto drawn_ms = static_cast<int64_t>((most_ms + (RandomBits() % most_ms)) / 2);
  std::this_thread::sleep_for(std::chrono::milliseconds(
      std::min(kLongestMillis, std::max(drawn_ms, 1000 * error.retry_after_seconds))));
}

int64_t TimeoutSeconds() {
  constexpr int64_t kUsualSeconds = 30;
  const std::string text = Variable("SILT_STORE_TIMEOUT");
  const int64_t seconds = text.empty() ? kUsualSeconds : ParseInteger(text).value_or(0);
  if (seconds <= 0 || seconds > 86'400) {
    throw UsageError("SILT_STORE_TIMEOUT is {}, and must be a number of seconds such as 30", text);
  }
  return seconds;
}

}  // namespace

FileInfo InfoOf(const Object& object) {
  // Listings and downloads differ in whether they quote it.
  return {.size_bytes = object.size_bytes,
          .modified_ns = object.modified_ms * 1'000'000,
          .stamp = HashBytes(ReplaceAll(object.tag, "\"", "")).low};
}

Client::Client(std::string root, std::map<std::string, std::string> granted)
    : root_(std::move(root)), is_azure_(root_.starts_with("abfs")) {
  const size_t end = root_.find("://");
  address_ = {root_.substr(0, end), root_.substr(end + 3), TimeoutSeconds(),
              TrustedCertificatesFile(), std::move(granted)};
  const BucketAddress& address = address_;
  if (!ContainsIgnoreCase({"s3", "s3a", "gs", "abfss", "abfs"}, address.scheme)) {
    throw StorageError("cannot reach {}://: silt knows s3://, gs://, abfss:// and local paths",
                       address.scheme);
  }
  const size_t at = address.authority.find('@');
  if (address.authority.empty() || address.authority.find(':') != std::string::npos ||
      is_azure_ != (at != std::string::npos)) {
    throw StorageError("write such a place as {}, with credentials in the environment",
                       is_azure_ ? "abfss://container@account.dfs.core.windows.net/path"
                                 : address.scheme + "://bucket/path");
  }
  const SharedLibrary module(is_azure_ ? "libsilt_azure.so" : "libsilt_s3.so");
  try {
    bucket_ =
        reinterpret_cast<decltype(&silt_open_bucket)>(module.Find("silt_open_bucket"))(address);
  } catch (const RequestError& error) {
    Fail("reach", "", error);
  }
}

std::string Client::UrlOf(std::string_view key) const {
  return JoinPath(root_, key);
}

void Client::Fail(std::string_view verb, const std::string& key, const RequestError& error) const {
  if (LacksObject(error)) {
    throw NotFoundError("cannot {} {}: there is no such object", verb, UrlOf(key));
  }
  std::string_view remedy;
  if (LacksBucket(error)) {
    remedy = " Create it, or fix its name.";
  } else if (error.status == 401 || error.status == 403) {
    remedy = is_azure_ ? " Check the credentials in the AZURE_* variables, and their rights."
                       : " Check the credentials in the AWS_* variables, and their rights.";
  } else if (error.status == 301 || error.code == "AuthorizationHeaderMalformed") {
    remedy = " Set AWS_REGION to the bucket's.";
  } else if (MayPass(error)) {
    remedy = " Check that the store can be reached, and try again.";
  }
  std::string_view cause = error.what();
  cause = Trim(cause.substr(0, cause.find('\n')));
  cause.remove_suffix(cause.ends_with('.') ? 1 : 0);
  const std::string reply =
      error.status > 0 ? fmt::format(" ({})", Trim(fmt::format("{} {}", error.status, error.code)))
                       : "";
  throw StorageError("cannot {} {}: {}{}.{}", verb, UrlOf(key), cause, reply, remedy);
}

void Client::Send(std::string_view verb, const std::string& key,
                  const std::function<void(Bucket&)>& request,
                  const std::function<bool(const RequestError&)>& settles) {
  constexpr unsigned kTries = 9;
  for (unsigned failures = 1;; ++failures) {
    try {
      request(*bucket_);
      return;
    } catch (const RequestError& error) {
      if (settles && settles(error)) {
        return;
      }
      if (!MayPass(error) || failures == kTries) {
        Fail(verb, key, error);
      }
      Pause(failures, error);
    }
  }
}

Download Client::Get(const std::string& key, Range range) {
  Download download;
  Send("read", key, [&](Bucket& bucket) {
    try {
      download = bucket.Get(key, range);
    } catch (const RequestError& error) {
      // An empty object has no range at all.
      if (error.status != 416 || range.offset > 0) {
        throw;
      }
      download = bucket.Get(key, std::nullopt);
    }
    if (std::ssize(download.bytes) <
        std::min(range.size_bytes, download.object.size_bytes - range.offset)) {
      throw RequestError(RequestError::kNoReply, "", "the reply ended early");
    }
  });
  return download;
}

void Client::List(ListRequest request, const std::function<bool(Page&)>& visit) {
  const std::string prefix = request.prefix;
  if (is_directory_bucket()) {
    request.prefix.resize(prefix.rfind('/') + 1);
    request.from.clear();
  }
  Page page;
  do {
    Send("list", request.prefix, [&](Bucket& bucket) { page = bucket.List(request); });
    std::erase_if(page.objects, [&](const Object& each) { return !each.key.starts_with(prefix); });
    std::erase_if(page.folders, [&](const std::string& key) { return !key.starts_with(prefix); });
    request.token = page.token;
  } while (visit(page) && !request.token.empty());
}

std::string Client::PutOnce(const std::string& key, std::string_view bytes,
                            const Condition& condition) {
  return (condition.is_absent || !condition.tag.empty()) && !GoogleEndpoint(address_).empty()
             ? PutToGoogle(address_, key, bytes, condition)
             : bucket_->Put(key, bytes, condition);
}

std::optional<std::string> Client::Put(const std::string& key, std::string_view bytes,
                                       const Condition& condition) {
  std::optional<std::string> tag;
  Send(
      "write", key, [&](Bucket& /*bucket*/) { tag = PutOnce(key, bytes, condition); },
      [&](const RequestError& error) {
        return error.status == 412 || (!condition.tag.empty() && LacksObject(error));
      });
  if (tag) {
    return tag;
  }
  // What stood in the way may be an earlier try of this very put, be it one that curl made itself.
  try {
    const Download stored = Get(key, {0, std::ssize(bytes) + 1});
    return stored.bytes == bytes ? std::optional(stored.object.tag) : std::nullopt;
  } catch (const NotFoundError&) {
    return std::nullopt;
  }
}

void Client::Delete(const std::string& key) {
  Send("remove", key, [&](Bucket& bucket) { bucket.Delete(key, ""); }, LacksObject);
}

bool Client::DeleteIfUnchanged(const Object& object) {
  int refusal = 0;
  Send(
      "remove", object.key,
      [&](Bucket& bucket) {
        GoogleEndpoint(address_).empty() ? bucket.Delete(object.key, object.tag)
                                         : DeleteFromGoogle(address_, object.key, object.tag);
      },
      [&](const RequestError& error) {
        refusal = error.status == 412 || error.status == 501 ? error.status : 0;
        return refusal != 0 || LacksObject(error);
      });
  if (refusal == 501) {
    Delete(object.key);
  }
  return refusal != 412;
}

void Client::CheckMayWrite(const std::string& key) {
  const std::scoped_lock lock(check_mutex_);
  if (!heeds_conditions_) {
    const std::string probe = JoinPath(ParentOf(key), fmt::format(".{}.tmp", NewId()));
    Put(probe, "first");
    bool is_refused = false;
    Send(
        "write", probe, [&](Bucket& /*bucket*/) { PutOnce(probe, "second", {.is_absent = true}); },
        [&](const RequestError& error) {
          is_refused = error.status == 412;
          return is_refused || error.status == 501;
        });
    Delete(probe);
    heeds_conditions_ = is_refused;
  }
  if (!*heeds_conditions_) {
    throw Error(
        "silt does not write to {}: the store ignores the condition If-None-Match, so two writers "
        "could overwrite each other's commits. Upgrade the store, or only read from it.",
        root_);
  }
}

}  // namespace silt::storage::objects
