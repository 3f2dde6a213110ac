#include "web/server.h"

#include <httplib.h>

#include "base/base64.h"
#include "base/strings.h"
#include "web/embedded.h"
#include "web/live_project.h"

namespace silt::web {
namespace {

using httplib::Request;
using httplib::Response;

bool IsLoopback(const std::string& host) {
  in_addr address{};
  return EqualsIgnoreCase(host, "localhost") || host == "::1" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && host.starts_with("127."));
}

// In a time that does not depend on where they differ.
bool IsSame(std::string_view given, std::string_view secret) {
  unsigned difference = given.size() == secret.size() ? 0 : 1;
  for (size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

// A bearer token, or the password that a browser has asked its user for.
std::string TokenIn(const Request& request) {
  const std::string header = request.get_header_value("Authorization");
  const size_t space = std::min(header.find(' '), header.size());
  std::string value(Trim(header.substr(space)));
  if (!EqualsIgnoreCase(header.substr(0, space), "Basic")) {
    return value;
  }
  const std::string login = DecodeBase64(value).value_or("");
  return login.substr(login.find(':') + 1);
}

std::string TypeOf(std::string_view file) {
  static const std::map<std::string_view, std::string> kTypes = {{".html", "text/html"},
                                                                 {".css", "text/css"},
                                                                 {".js", "text/javascript"},
                                                                 {".svg", "image/svg+xml"}};
  return kTypes.at(file.substr(file.rfind('.'))) + "; charset=utf-8";
}

// The first page, unless the parameter is a number.
int64_t PageIn(const Request& request, const char* parameter) {
  return ParseInteger(request.get_param_value(parameter)).value_or(1);
}

void Refuse(Response& response, int status, const std::string& message) {
  response.status = status;
  response.set_content(message + "\n", "text/plain; charset=utf-8");
}

}  // namespace

class Server::Routes {
 public:
  Routes(std::shared_ptr<storage::Storage> storage, const run::WorkspaceOptions& options,
         std::string token)
      : project_(storage, options), token_(std::move(token)) {
    static constexpr size_t kThreads = 8;
    http.new_task_queue = [] { return std::make_unique<httplib::ThreadPool>(kThreads).release(); };
    // The default would let a second server share the port.
    http.set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    http.set_keep_alive_max_count(1);
    http.set_keep_alive_timeout(1);
    http.set_default_headers(
        {{"Content-Security-Policy",
          "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
         {"X-Content-Type-Options", "nosniff"},
         {"Referrer-Policy", "no-referrer"},
         {"Cache-Control", "no-store"}});
    http.set_pre_routing_handler([this](const Request& request, Response& response) {
      try {
        if (Admit(request, response)) {
          Answer(request, response);
        }
      } catch (const std::exception& error) {
        Refuse(response, httplib::InternalServerError_500, error.what());
      }
      return httplib::Server::HandlerResponse::Handled;
    });
  }

  httplib::Server http;
  std::jthread listener;

 private:
  bool Admit(const Request& request, Response& response) const {
    const std::string host = request.get_header_value("Host");
    if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      Refuse(response, httplib::MethodNotAllowed_405, "This server only reads.");
      return false;
    }
    // Or a page from elsewhere could read this one, by pointing its own name at loopback.
    if (token_.empty() && !host.empty() &&
        !IsLoopback(host.ends_with(']') ? host : host.substr(0, host.rfind(':')))) {
      Refuse(response, httplib::Forbidden_403,
             "Without a token, this server answers only under a loopback name. Set SILT_TOKEN.");
      return false;
    }
    if (!token_.empty() && !IsSame(TokenIn(request), token_)) {
      response.set_header("WWW-Authenticate", R"(Basic realm="silt", charset="UTF-8")");
      Refuse(response, httplib::Unauthorized_401,
             "Give the value of SILT_TOKEN, as the password or as a bearer token.");
      return false;
    }
    return true;
  }

  void Answer(const Request& request, Response& response) {
    const std::string file = request.path == "/" ? "index.html" : request.path.substr(1);
    if (const auto found = EmbeddedFiles().find(file); found != EmbeddedFiles().end()) {
      response.set_content(std::string(found->second), TypeOf(file));
      return;
    }
    if (file == "metrics") {
      response.set_content(project_.Metrics(), "text/plain; version=0.0.4; charset=utf-8");
      return;
    }
    Json data;
    if (file == "api/overview") {
      data = project_.Overview();
    } else if (file == "api/model") {
      data = project_.Model(request.get_param_value("name"),
                            {.runs_page = PageIn(request, "runs"),
                             .quarantine_page = PageIn(request, "quarantine"),
                             .versions_page = PageIn(request, "versions"),
                             .whole_value = request.get_param_value("whole")});
    }
    if (data.is_null()) {
      Refuse(response, httplib::NotFound_404, "There is no such page or model.");
    } else {
      response.set_content(ToText(data), "application/json");
    }
  }

  LiveProject project_;
  std::string token_;
};

Server::Server(std::shared_ptr<storage::Storage> storage, const run::WorkspaceOptions& options,
               const Listener& listener) {
  const char* given = std::getenv("SILT_TOKEN");
  const std::string token = given != nullptr ? given : "";
  if (token.empty() && !IsLoopback(listener.host)) {
    throw UsageError(
        "at {}, other machines could read the project's SQL and rows. Set the environment "
        "variable SILT_TOKEN to a secret that they must give.",
        listener.host);
  }
  routes_ = std::make_unique<Routes>(storage, options, token);
  httplib::Server& http = routes_->http;
  const int port = listener.port == 0 ? http.bind_to_any_port(listener.host)
                   : http.bind_to_port(listener.host, listener.port) ? listener.port
                                                                     : -1;
  if (port < 0) {
    throw Error(
        "cannot listen at {} on port {}. Another program may have it, or the address is not this "
        "machine's. Choose another --port or --host.",
        listener.host, listener.port);
  }
  routes_->listener = std::jthread([&http] { http.listen_after_bind(); });
  http.wait_until_ready();
  const bool is_v6 = listener.host.find(':') != std::string::npos;
  url_ = fmt::format("http://{}:{}/", is_v6 ? "[" + listener.host + "]" : listener.host, port);
}

Server::~Server() {
  routes_->http.stop();
  routes_->listener.join();
}

}  // namespace silt::web
