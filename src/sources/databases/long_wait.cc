#include "sources/databases/long_wait.h"

#include <future>

#include "base/log.h"

namespace silt::sources::databases {

std::shared_ptr<void> WarnOfLongWait(std::string message) {
  const auto ended = std::make_shared<std::promise<void>>();
  const std::shared_future<void> watcher =
      std::async(std::launch::async, [end = ended->get_future(), message = std::move(message)] {
        if (end.wait_for(std::chrono::seconds(5)) == std::future_status::timeout) {
          Warn(message);
        }
      });
  return {nullptr, [ended, watcher](void* /*nothing*/) {
            ended->set_value();
            watcher.wait();
          }};
}

}  // namespace silt::sources::databases
