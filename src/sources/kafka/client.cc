#include "sources/kafka/client.h"

#include <array>
#include <chrono>
#include <span>
#include <vector>

#include "base/error.h"
#include "sources/kafka/library.h"

namespace silt::sources::kafka {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int kRequestMillis = 10'000;
constexpr int kPollMillis = 2;

}  // namespace

class Client::Connection {
 public:
  Connection(project::Address address, std::string topic_name, const std::string& group)
      : topic(std::move(topic_name)), address_(std::move(address)) {
    Owned<rd_kafka_conf_t> conf = Configure(address_, group);
    RD(conf_set_opaque)(conf.get(), this);
    RD(conf_set_error_cb)(
        conf.get(), [](rd_kafka_t* /*client*/, int code, const char* reason, void* self) {
          static_cast<Connection*>(self)->Note(static_cast<rd_kafka_resp_err_t>(code), reason);
        });
    std::array<char, 512> fault{};
    rd_kafka_conf_t* given = conf.release();
    // Closing would wait for the group, which it has never joined.
    handle = {RD(new)(RD_KAFKA_CONSUMER, given, fault.data(), fault.size()),
              [](rd_kafka_t* client) {
                RD(destroy_flags)(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
              }};
    if (!handle) {
      conf.reset(given);
      throw Error("cannot use the connection {}: {}. Check it in silt.yaml.", address_.name,
                  address_.Redact(fault.data()));
    }
    messages = {RD(queue_get_consumer)(handle.get()), RD(queue_destroy)};
    commits = NewQueue();
  }

  Owned<rd_kafka_queue_t> NewQueue() const {
    return {RD(queue_new)(handle.get()), RD(queue_destroy)};
  }

  Owned<rd_kafka_topic_partition_list_t> ListOf(const Offsets& offsets) const {
    Owned<rd_kafka_topic_partition_list_t> list(RD(topic_partition_list_new)(offsets.size()),
                                                RD(topic_partition_list_destroy));
    for (const auto& [partition, offset] : offsets) {
      RD(topic_partition_list_add)(list.get(), topic.c_str(), partition)->offset = offset;
    }
    return list;
  }

  // Sends a request of the admin interface, and waits for its answer.
  Owned<rd_kafka_event_t> Ask(
      rd_kafka_admin_op_t operation,
      const std::function<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>& send) {
    const Owned<rd_kafka_AdminOptions_t> options(RD(AdminOptions_new)(handle.get(), operation),
                                                 RD(AdminOptions_destroy));
    RD(AdminOptions_set_request_timeout)(options.get(), kRequestMillis, nullptr, 0);
    const Owned<rd_kafka_queue_t> answers = NewQueue();
    BeginWaiting();
    send(options.get(), answers.get());
    while (true) {
      if (Owned<rd_kafka_event_t> answer{RD(queue_poll)(answers.get(), 20), RD(event_destroy)}) {
        Check(RD(event_error)(answer.get()));
        return answer;
      }
      GoOnWaiting();
    }
  }

  // `times` gives each partition a time, or one of librdkafka's marks for its ends.
  Offsets ListOffsets(const Offsets& times) {
    const auto answer = Ask(RD_KAFKA_ADMIN_OP_LISTOFFSETS, [&](auto* options, auto* queue) {
      RD(AdminOptions_set_isolation_level)(options, RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED);
      RD(ListOffsets)(handle.get(), ListOf(times).get(), options, queue);
    });
    size_t count = 0;
    const auto** infos =
        RD(ListOffsets_result_infos)(RD(event_ListOffsets_result)(answer.get()), &count);
    Offsets offsets;
    for (const auto* info : std::span(infos, count)) {
      const auto* found = RD(ListOffsetsResultInfo_topic_partition)(info);
      Check(found->err);
      offsets[found->partition] = found->offset;
    }
    if (offsets.size() != times.size()) {
      Check(RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE);
    }
    return offsets;
  }

  void Check(rd_kafka_resp_err_t code, const char* detail = nullptr) const {
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
      return;
    }
    std::string cause = detail != nullptr ? detail : RD(err2str)(code);
    cause = fmt::format("cannot read the topic {} of {}: {}", topic, address_.name,
                        address_.Redact(detail != nullptr || trouble_.empty() ? cause : trouble_));
    if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
      throw Error("{}. Allow its user to read and describe the topic.", cause);
    }
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL ||
        code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION) {
      throw Error("{}. Check the topic's name, and that connection in silt.yaml.", cause);
    }
    if (code == RD_KAFKA_RESP_ERR__TIMED_OUT) {
      throw TransientError("{}. Check that connection's brokers and its security_protocol", cause);
    }
    throw TransientError("{}", cause);
  }

  // What went wrong earlier may have mended itself.
  void BeginWaiting() {
    RD(poll)(handle.get(), 0);
    refusal_ = RD_KAFKA_RESP_ERR_NO_ERROR;
    trouble_.clear();
    deadline_ = Clock::now() + 30s;
  }

  void GoOnWaiting() {
    RD(poll)(handle.get(), 0);
    Check(refusal_);
    Check(Clock::now() > deadline_ ? RD_KAFKA_RESP_ERR__TIMED_OUT : RD_KAFKA_RESP_ERR_NO_ERROR);
  }

  const std::string& name() const { return address_.name; }

  std::string topic;
  Owned<rd_kafka_t> handle{nullptr, nullptr};
  Owned<rd_kafka_queue_t> messages{nullptr, nullptr};
  Owned<rd_kafka_queue_t> commits{nullptr, nullptr};
  Offsets committed;
  int unanswered_commits = 0;

 private:
  void Note(rd_kafka_resp_err_t code, const char* reason) {
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
      // A host's other addresses are still to be tried.
      deadline_ = std::min(deadline_, Clock::now() + 500ms);
    } else if (refusal_ == RD_KAFKA_RESP_ERR_NO_ERROR) {
      trouble_ = reason;
      if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL) {
        refusal_ = code;
      }
    }
  }

  project::Address address_;
  rd_kafka_resp_err_t refusal_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  std::string trouble_;
  Clock::time_point deadline_;
};

Client::Client(const project::Address& address, std::string topic, const std::string& group)
    : connection_(std::make_unique<Connection>(address, std::move(topic), group)) {}

Client::~Client() = default;

Topic Client::Describe() {
  const char* name = connection_->topic.c_str();
  const Owned<rd_kafka_TopicCollection_t> names(RD(TopicCollection_of_topic_names)(&name, 1),
                                                RD(TopicCollection_destroy));
  const auto answer =
      connection_->Ask(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, [&](auto* options, auto* queue) {
        RD(DescribeTopics)(connection_->handle.get(), names.get(), options, queue);
      });
  size_t count = 0;
  const auto** found =
      RD(DescribeTopics_result_topics)(RD(event_DescribeTopics_result)(answer.get()), &count);
  const rd_kafka_resp_err_t code = count == 0 ? RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
                                              : RD(error_code)(RD(TopicDescription_error)(*found));
  if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
    throw Error("{} has no topic {}. Check its name, or create it.", connection_->name(), name);
  }
  connection_->Check(code);
  const rd_kafka_Uuid_t* id = RD(TopicDescription_topic_id)(*found);
  Topic topic{.id = RD(Uuid_most_significant_bits)(id) == 0 ? "" : RD(Uuid_base64str)(id)};
  const auto** partitions = RD(TopicDescription_partitions)(*found, &count);
  for (const auto* partition : std::span(partitions, count)) {
    const int32_t number = RD(TopicPartitionInfo_partition)(partition);
    topic.first[number] = RD_KAFKA_OFFSET_SPEC_EARLIEST;
    topic.end[number] = RD_KAFKA_OFFSET_SPEC_LATEST;
  }
  topic.first = connection_->ListOffsets(topic.first);
  topic.end = connection_->ListOffsets(topic.end);
  return topic;
}

Offsets Client::OffsetsAt(const Topic& topic, int64_t time_ms) {
  Offsets offsets = topic.end;
  std::ranges::fill(std::views::values(offsets), std::max<int64_t>(time_ms, 0));
  offsets = connection_->ListOffsets(offsets);
  for (auto& [partition, offset] : offsets) {
    offset = offset < 0 ? topic.end.at(partition) : std::min(offset, topic.end.at(partition));
  }
  return offsets;
}

void Client::Assign(const Offsets& offsets) {
  connection_->Check(RD(assign)(connection_->handle.get(), connection_->ListOf(offsets).get()));
}

void Client::Poll(size_t most, Offsets& position,
                  const std::function<void(const Message&)>& visit) {
  constexpr size_t kMostAtOnce = 1000;
  std::vector<rd_kafka_message_t*> taken(std::min(most, kMostAtOnce));
  connection_->BeginWaiting();
  for (bool has_moved = false; !has_moved;) {
    connection_->GoOnWaiting();
    const ssize_t count = RD(consume_batch_queue)(connection_->messages.get(), kPollMillis,
                                                  taken.data(), taken.size());
    const std::span batch(taken.data(), std::max<ssize_t>(count, 0));
    const std::shared_ptr<void> release(
        nullptr, [&](void* /*nothing*/) { std::ranges::for_each(batch, RD(message_destroy)); });
    for (const rd_kafka_message_t* message : batch) {
      // Reading needs no group. Committing to it says when that fails.
      if (message->err == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
        continue;
      }
      const bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !is_end) {
        connection_->Check(message->err, RD(message_errstr)(message));
      }
      int64_t& next = position.at(message->partition);
      if (!is_end && message->offset >= next) {
        const auto view = [](const void* bytes, size_t size) {
          return bytes == nullptr
                     ? std::nullopt
                     : std::optional(std::string_view(static_cast<const char*>(bytes), size));
        };
        const int64_t time_ms = RD(message_timestamp)(message, nullptr);
        visit({message->partition, message->offset,
               time_ms < 0 ? std::nullopt : std::optional(time_ms),
               view(message->key, message->key_len), view(message->payload, message->len),
               message->offset > next});
      }
      const int64_t reached = message->offset + (is_end ? 0 : 1);
      has_moved = has_moved || reached > next;
      next = std::max(next, reached);
    }
  }
}

void Client::Commit(const Offsets& offsets) {
  if (std::exchange(connection_->committed, offsets) != offsets) {
    const auto code =
        RD(commit_queue)(connection_->handle.get(), connection_->ListOf(offsets).get(),
                         connection_->commits.get(), nullptr, nullptr);
    connection_->unanswered_commits += code == RD_KAFKA_RESP_ERR_NO_ERROR ? 1 : 0;
  }
}

std::optional<std::string> Client::AwaitCommit() {
  constexpr int kWaitMillis = 3000;
  rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
  for (int left = std::exchange(connection_->unanswered_commits, 0); left > 0; --left) {
    const Owned<rd_kafka_event_t> answer(RD(queue_poll)(connection_->commits.get(), kWaitMillis),
                                         RD(event_destroy));
    if (!answer) {
      connection_->commits = connection_->NewQueue();
      return "its coordinator does not answer";
    }
    code = RD(event_error)(answer.get());
  }
  return code == RD_KAFKA_RESP_ERR_NO_ERROR ? std::nullopt
                                            : std::optional<std::string>(RD(err2str)(code));
}

}  // namespace silt::sources::kafka
