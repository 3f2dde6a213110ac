#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "base/http.h"
#include "base/json.h"
#include "project/catalog_settings.h"

namespace silt::catalogs {

struct Reply {
  int status = 0;  // 0 if none came.
  Json body;
  std::string kind;  // Of its error, such as NoSuchTableException.
  std::string message;

  bool is_ok() const { return status >= 200 && status < 300; }
  // Whether a change may have been made, or may be made by another try.
  bool is_inconclusive() const {
    return status == 0 || status == 408 || status == 429 || status >= 500;
  }
};

// A catalog's server, which is spoken to in JSON. It logs in as the settings say, and tries again
// what is safe to repeat. Threads may share it.
class Service {
 public:
  // `signed_as` is the name of the AWS service, if requests are to be signed.
  Service(project::CatalogSettings settings, std::string token_path, std::string signed_as = "");

  const project::CatalogSettings& settings() const { return settings_; }
  std::string Region() const;

  // `path` follows the catalog's uri. Only a request that `is_repeatable` is sent again after it
  // may have been carried out.
  Reply Send(const std::string& method, const std::string& path, const Json& body = {},
             std::vector<std::string> headers = {}, bool is_repeatable = false);
  Reply Get(const std::string& path, std::vector<std::string> headers = {}) {
    return Send("GET", path, {}, std::move(headers), true);
  }

  // `action` is as in "load a.b".
  [[noreturn]] void Fail(std::string_view action, const Reply& reply) const;
  // The body of a reply that is ok. It fails for any other.
  Json Require(std::string_view action, Reply reply) const;

 private:
  std::string UrlOf(const std::string& path) const;
  void Authorize(HttpRequest& request, bool renews);
  std::string FetchToken();

  project::CatalogSettings settings_;
  std::string token_path_;
  std::string signed_as_;
  std::mutex mutex_;
  std::string token_;
  int64_t token_renews_ms_ = 0;
};

// For one part of a path, or the value of a parameter.
std::string Escaped(std::string_view text);

}  // namespace silt::catalogs
