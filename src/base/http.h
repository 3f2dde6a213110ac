#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

// Single HTTP requests, through libcurl, which is loaded on first use.
namespace silt {

struct HttpRequest {
  std::string url;
  std::optional<std::string> json;  // Makes it a POST.
  int timeout_seconds = 10;
  // Those that are empty are not used.
  std::string user;
  std::string password;
  std::string token;
  std::string authority_file;
  std::string certificate_file;
  std::string key_file;
  std::string method;                // In place of GET or POST.
  std::optional<std::string> body;   // For one that is no JSON.
  std::vector<std::string> headers;  // Each as in "Accept: */*".
  // Has the request signed with `user` and `password`, as in "aws:amz:eu-west-1:glue".
  std::string signing;
};

struct HttpReply {
  int status = 0;
  std::string body;
  // Why there is no reply, if there is none. It may name the host, but never the path.
  std::string fault;
  bool is_untrusted = false;                   // Whether the fault is the server's certificate.
  std::map<std::string, std::string> headers;  // By their names in lower case.
};

HttpReply Fetch(const HttpRequest& request);

// The file of the certificates that this machine trusts, or empty if it has none. Where the TLS
// library would look by itself holds only on the machine that it was built for.
std::string TrustedCertificatesFile();

}  // namespace silt
