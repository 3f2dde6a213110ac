#include "stores/azure/transport.h"

#include <curl/curl.h>

#include <algorithm>
#include <azure/core/http/http.hpp>
#include <mutex>
#include <vector>

namespace silt::storage::objects {
namespace {

namespace http = Azure::Core::Http;
using Easy = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

class ReceivedBody final : public Azure::Core::IO::BodyStream {
 public:
  explicit ReceivedBody(std::string bytes) : bytes_(std::move(bytes)) {}
  int64_t Length() const override { return std::ssize(bytes_); }

 private:
  size_t OnRead(uint8_t* buffer, size_t count, const Azure::Core::Context& /*context*/) override {
    count = bytes_.copy(reinterpret_cast<char*>(buffer), count, offset_);
    offset_ += count;
    return count;
  }

  std::string bytes_;
  size_t offset_ = 0;
};

size_t Receive(char* bytes, size_t size, size_t count, void* text) {
  static_cast<std::string*>(text)->append(bytes, size * count);
  return size * count;
}

std::unique_ptr<http::RawResponse> ResponseOf(CURL* easy, std::string body) {
  long status = 0;
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
  auto response = std::make_unique<http::RawResponse>(
      1, 1, static_cast<http::HttpStatusCode>(status), "the request was refused");
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(easy, CURLH_HEADER, -1, header)) != nullptr;) {
    response->SetHeader(header->name, header->value);
  }
  response->SetBodyStream(std::make_unique<ReceivedBody>(std::move(body)));
  return response;
}

class CurlTransport final : public http::HttpTransport {
 public:
  explicit CurlTransport(const BucketAddress& address)
      : timeout_seconds_(address.timeout_seconds), certificates_file_(address.certificates_file) {}

  std::unique_ptr<http::RawResponse> Send(http::Request& request,
                                          const Azure::Core::Context& context) override {
    // An empty value leaves out a header that curl would add, and that was not signed.
    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
        curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
    const auto given = request.GetHeaders();
    if (!given.contains("content-type")) {
      curl_slist_append(headers.get(), "Content-Type:");
    }
    for (const auto& [name, value] : given) {
      curl_slist_append(headers.get(), (name + ": " + value).c_str());
    }
    const std::vector<uint8_t> sent = request.GetBodyStream()->ReadToEnd(context);
    std::string received;

    Easy handle = Take();
    CURL* easy = handle.get();
    curl_easy_setopt(easy, CURLOPT_URL, request.GetUrl().GetAbsoluteUrl().c_str());
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request.GetMethod().ToString().c_str());
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers.get());
    if (!sent.empty()) {
      curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(sent.size()));
      curl_easy_setopt(easy, CURLOPT_POSTFIELDS, sent.data());
    }
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, Receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &received);
    if (!certificates_file_.empty()) {
      curl_easy_setopt(easy, CURLOPT_CAINFO, certificates_file_.c_str());
    }
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, std::min(5L, timeout_seconds_));
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, timeout_seconds_);
    if (const CURLcode code = curl_easy_perform(easy); code != CURLE_OK) {
      throw http::TransportException(curl_easy_strerror(code));
    }
    auto response = ResponseOf(easy, std::move(received));
    curl_easy_reset(easy);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(handle));
    return response;
  }

 private:
  // A handle keeps its connection open.
  Easy Take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      return {curl_easy_init(), curl_easy_cleanup};
    }
    Easy handle = std::move(idle_.back());
    idle_.pop_back();
    return handle;
  }

  long timeout_seconds_;
  std::string certificates_file_;
  std::mutex mutex_;
  std::vector<Easy> idle_;
};

}  // namespace

std::shared_ptr<http::HttpTransport> MakeTransport(const BucketAddress& address) {
  return std::make_shared<CurlTransport>(address);
}

}  // namespace silt::storage::objects
