#include "monitor/delivery.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/http.h"
#include "base/process.h"
#include "base/strings.h"

namespace silt::monitor {
namespace {

constexpr int kDeliverySeconds = 10;

// Slack takes these three for markup, as in <!channel>.
std::string ForSlack(std::string_view text) {
  return ReplaceAll(ReplaceAll(ReplaceAll(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

void Post(const std::string& url, const std::string& body) {
  const HttpReply reply = Fetch({.url = url, .json = body, .timeout_seconds = kDeliverySeconds});
  if (!reply.fault.empty()) {
    throw Error("{}", reply.fault);
  }
  if (reply.status / 100 != 2) {
    throw Error("the webhook answers with status {}", reply.status);
  }
}

void RunCommand(const project::Config& config, const project::AlertTarget& target,
                const std::string& body) {
  // The shell only changes the folder. The words are its arguments, and not its code.
  std::vector<std::string> words = {"/bin/sh", "-c", R"(cd -- "$0" && exec "$@")", config.folder};
  for (const project::Setting& word : target.command) {
    words.push_back(word.Resolve());
  }
  const int input = memfd_create("alerts", MFD_CLOEXEC);
  const std::shared_ptr<void> closer(nullptr, [input](void* /*nothing*/) { close(input); });
  if (pwrite(input, body.data(), body.size(), 0) != std::ssize(body)) {
    throw Error("cannot hand the command its input");
  }
  const auto code =
      Process(std::move(words), input, STDERR_FILENO).Wait(std::chrono::seconds(kDeliverySeconds));
  if (!code) {
    throw Error("the command took more than {} seconds", kDeliverySeconds);
  }
  if (constexpr int kNotFound = 127; *code == kNotFound) {
    throw Error("there is no program {}", target.command[0].raw);
  }
  if (*code != 0) {
    throw Error("the command ended with code {}", *code);
  }
}

}  // namespace

void Deliver(const project::Config& config, const project::AlertTarget& target,
             const Json& alerts) {
  constexpr size_t kMostLines = 20;
  std::vector<std::string> lines;
  for (const Json& alert : alerts | std::views::take(kMostLines)) {
    lines.push_back(fmt::format("silt{}: {}", config.name.empty() ? "" : " " + config.name,
                                alert.value("message", "")));
  }
  if (alerts.size() > kMostLines) {
    lines.push_back(fmt::format("and {} more", alerts.size() - kMostLines));
  }
  const std::string text = Join(lines, "\n");
  const bool is_webhook = target.command.empty();
  const std::string body = ToText(
      {{"text", is_webhook ? ForSlack(text) : text}, {"project", config.name}, {"alerts", alerts}});
  is_webhook ? Post(target.webhook.Resolve(), body) : RunCommand(config, target, body + "\n");
}

}  // namespace silt::monitor
