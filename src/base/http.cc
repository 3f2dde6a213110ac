#include "base/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "base/shared_library.h"
#include "base/strings.h"

#define CURL_CALL(name) SILT_FROM_LIBRARY(CurlLibrary, curl_##name)

namespace silt {
namespace {

const SharedLibrary& CurlLibrary() {
  static const SharedLibrary kLibrary("libcurl.so.4");
  return kLibrary;
}

size_t CollectBody(char* bytes, size_t /*one*/, size_t count, void* body) {
  constexpr size_t kMostBytes = size_t{64} << 20U;
  return static_cast<std::string*>(body)->append(bytes, count).size() > kMostBytes ? 0 : count;
}

size_t CollectHeader(char* bytes, size_t /*one*/, size_t count, void* reply) {
  const std::string_view line(bytes, count);
  if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    static_cast<HttpReply*>(reply)->headers[Lower(line.substr(0, colon))] =
        Trim(line.substr(colon + 1));
  }
  return count;
}

}  // namespace

HttpReply Fetch(const HttpRequest& request) {
  curl_slist* lines =
      request.json ? CURL_CALL(slist_append)(nullptr, "Content-Type: application/json") : nullptr;
  for (const std::string& header : request.headers) {
    lines = CURL_CALL(slist_append)(lines, header.c_str());
  }
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(lines,
                                                                   CURL_CALL(slist_free_all));
  std::array<char, CURL_ERROR_SIZE> fault{};
  const std::unique_ptr<CURL, void (*)(CURL*)> easy(CURL_CALL(easy_init)(),
                                                    CURL_CALL(easy_cleanup));
  const auto set = [&](CURLoption option, auto value) {
    CURL_CALL(easy_setopt)(easy.get(), option, value);
  };
  HttpReply reply;
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_ERRORBUFFER, fault.data());
  set(CURLOPT_WRITEFUNCTION, &CollectBody);
  set(CURLOPT_WRITEDATA, &reply.body);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT, long{request.timeout_seconds});
  set(CURLOPT_HTTPAUTH, request.token.empty() ? CURLAUTH_BASIC : CURLAUTH_BEARER);
  set(CURLOPT_HEADERFUNCTION, &CollectHeader);
  set(CURLOPT_HEADERDATA, &reply);
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_NOBODY, request.method == "HEAD" ? 1L : 0L);
  if (const auto& body = request.json ? request.json : request.body) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body->size()));
    set(CURLOPT_POSTFIELDS, body->c_str());
  }
  for (const auto& [option, value] :
       {std::pair(CURLOPT_USERNAME, request.user),
        {CURLOPT_PASSWORD, request.password},
        {CURLOPT_XOAUTH2_BEARER, request.token},
        {CURLOPT_CAINFO,
         request.authority_file.empty() ? TrustedCertificatesFile() : request.authority_file},
        {CURLOPT_CUSTOMREQUEST, request.method},
        {CURLOPT_AWS_SIGV4, request.signing},
        {CURLOPT_SSLCERT, request.certificate_file},
        {CURLOPT_SSLKEY, request.key_file}}) {
    if (!value.empty()) {
      set(option, value.c_str());
    }
  }
  const CURLcode code = CURL_CALL(easy_perform)(easy.get());
  long status = 0;
  CURL_CALL(easy_getinfo)(easy.get(), CURLINFO_RESPONSE_CODE, &status);
  reply.status = static_cast<int>(status);
  if (code != CURLE_OK) {
    reply.fault = fault[0] != '\0' ? fault.data() : CURL_CALL(easy_strerror)(code);
    reply.is_untrusted = code == CURLE_PEER_FAILED_VERIFICATION;
  }
  return reply;
}

std::string TrustedCertificatesFile() {
  if (const char* chosen = std::getenv("SSL_CERT_FILE")) {
    return chosen;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) {
      return path;
    }
  }
  return "";
}

}  // namespace silt
