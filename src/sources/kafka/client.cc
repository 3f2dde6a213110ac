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

std::optional<std::string_view> ViewOf(const void* bytes, size_t size) {
  return bytes == nullptr ? std::nullopt
                          : std::optional(std::string_view(static_cast<const char*>(bytes), size));
}

class MessageHeaders final : public messages::Headers {
 public:
  std::span<const messages::Header> Read() const override {
    headers_.clear();
    rd_kafka_headers_t* all = nullptr;
    const rd_kafka_resp_err_t code = RD(message_headers)(message, &all);
    if (code == RD_KAFKA_RESP_ERR__NOENT) {
      return {};
    }
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
      throw Error("topic {}, partition {}, offset {}: its headers cannot be read: {}",
                  RD(topic_name)(message->rkt), message->partition, message->offset,
                  RD(err2str)(code));
    }
    const char* key = nullptr;
    const void* value = nullptr;
    size_t size = 0;
    while (RD(header_get_all)(all, headers_.size(), &key, &value, &size) ==
           RD_KAFKA_RESP_ERR_NO_ERROR) {
      headers_.push_back({key, ViewOf(value, size)});
    }
    return headers_;
  }

  const rd_kafka_message_t* message = nullptr;

 private:
  mutable std::vector<messages::Header> headers_;
};

// Gives each partition of the topics the same value.
TopicOffsets ForAllPartitions(const Topics& topics, int64_t value) {
  TopicOffsets all;
  for (const auto& [name, topic] : topics) {
    std::ranges::fill(std::views::values(all[name] = topic.end), value);
  }
  return all;
}

}  // namespace

class Client::Connection {
 public:
  Connection(project::Address address, std::string subject, const std::string& group)
      : address_(std::move(address)), subject_(std::move(subject)) {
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

  Owned<rd_kafka_topic_partition_list_t> ListOf(const TopicOffsets& offsets) const {
    Owned<rd_kafka_topic_partition_list_t> list(RD(topic_partition_list_new)(offsets.size()),
                                                RD(topic_partition_list_destroy));
    for (const auto& [topic, partitions] : offsets) {
      for (const auto& [partition, offset] : partitions) {
        RD(topic_partition_list_add)(list.get(), topic.c_str(), partition)->offset = offset;
      }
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
  TopicOffsets ListOffsets(const TopicOffsets& times) {
    const auto asked = ListOf(times);
    if (asked->cnt == 0) {
      return times;
    }
    const auto answer = Ask(RD_KAFKA_ADMIN_OP_LISTOFFSETS, [&](auto* options, auto* queue) {
      RD(AdminOptions_set_isolation_level)(options, RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED);
      RD(ListOffsets)(handle.get(), asked.get(), options, queue);
    });
    size_t count = 0;
    const auto** infos =
        RD(ListOffsets_result_infos)(RD(event_ListOffsets_result)(answer.get()), &count);
    TopicOffsets offsets = times;
    for (const auto* info : std::span(infos, count)) {
      const auto* found = RD(ListOffsetsResultInfo_topic_partition)(info);
      Check(found->err);
      offsets[found->topic][found->partition] = found->offset;
    }
    if (std::cmp_not_equal(count, asked->cnt)) {
      Check(RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE);
    }
    return offsets;
  }

  void Check(rd_kafka_resp_err_t code, const char* detail = nullptr) const {
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
      return;
    }
    std::string cause = detail != nullptr ? detail : RD(err2str)(code);
    cause = fmt::format("cannot read the topic {} of {}: {}", subject_, address_.name,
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

  // What went wrong earlier may have fixed itself.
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

  Owned<rd_kafka_t> handle{nullptr, nullptr};
  Owned<rd_kafka_queue_t> messages{nullptr, nullptr};
  Owned<rd_kafka_queue_t> commits{nullptr, nullptr};
  TopicOffsets committed;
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
  std::string subject_;
  rd_kafka_resp_err_t refusal_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  std::string trouble_;
  Clock::time_point deadline_;
};

Client::Client(const project::Address& address, std::string subject, const std::string& group)
    : connection_(std::make_unique<Connection>(address, std::move(subject), group)) {}

Client::~Client() = default;

std::vector<std::string> Client::ListTopics() {
  const rd_kafka_metadata_t* found = nullptr;
  connection_->BeginWaiting();
  // The call blocks, so a refused login shows only between tries.
  for (int wait_ms = 500; RD(metadata)(connection_->handle.get(), 1, nullptr, &found, wait_ms) !=
                          RD_KAFKA_RESP_ERR_NO_ERROR;
       wait_ms = std::min(2 * wait_ms, kRequestMillis)) {
    connection_->GoOnWaiting();
  }
  const Owned<const rd_kafka_metadata_t> metadata(found, RD(metadata_destroy));
  std::vector<std::string> names;
  for (const rd_kafka_metadata_topic_t& topic : std::span(found->topics, found->topic_cnt)) {
    names.emplace_back(topic.topic);
  }
  std::ranges::sort(names);
  return names;
}

Topics Client::Describe(const std::vector<std::string>& names) {
  if (names.empty()) {
    return {};
  }
  std::vector<const char*> texts(names.size());
  std::ranges::transform(names, texts.begin(), [](const auto& name) { return name.c_str(); });
  const Owned<rd_kafka_TopicCollection_t> asked(
      RD(TopicCollection_of_topic_names)(texts.data(), texts.size()), RD(TopicCollection_destroy));
  const auto answer =
      connection_->Ask(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, [&](auto* options, auto* queue) {
        RD(DescribeTopics)(connection_->handle.get(), asked.get(), options, queue);
      });
  size_t count = 0;
  const auto** descriptions =
      RD(DescribeTopics_result_topics)(RD(event_DescribeTopics_result)(answer.get()), &count);
  Topics topics;
  for (const auto* found : std::span(descriptions, count)) {
    const rd_kafka_resp_err_t code = RD(error_code)(RD(TopicDescription_error)(found));
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
      continue;
    }
    connection_->Check(code);
    Topic& topic = topics[RD(TopicDescription_name)(found)];
    const rd_kafka_Uuid_t* id = RD(TopicDescription_topic_id)(found);
    topic.id = RD(Uuid_most_significant_bits)(id) == 0 ? "" : RD(Uuid_base64str)(id);
    size_t partition_count = 0;
    const auto** partitions = RD(TopicDescription_partitions)(found, &partition_count);
    for (const auto* partition : std::span(partitions, partition_count)) {
      topic.end[RD(TopicPartitionInfo_partition)(partition)] = 0;
    }
  }
  const TopicOffsets first =
      connection_->ListOffsets(ForAllPartitions(topics, RD_KAFKA_OFFSET_SPEC_EARLIEST));
  const TopicOffsets end =
      connection_->ListOffsets(ForAllPartitions(topics, RD_KAFKA_OFFSET_SPEC_LATEST));
  for (auto& [name, topic] : topics) {
    topic.first = first.at(name);
    topic.end = end.at(name);
  }
  return topics;
}

TopicOffsets Client::OffsetsAt(const Topics& topics, int64_t time_ms) {
  TopicOffsets offsets =
      connection_->ListOffsets(ForAllPartitions(topics, std::max<int64_t>(time_ms, 0)));
  for (const auto& [name, topic] : topics) {
    for (auto& [partition, offset] : offsets.at(name)) {
      offset = offset < 0 ? topic.end.at(partition) : std::min(offset, topic.end.at(partition));
    }
  }
  return offsets;
}

void Client::Assign(const TopicOffsets& offsets) {
  connection_->Check(RD(assign)(connection_->handle.get(), connection_->ListOf(offsets).get()));
}

void Client::Poll(size_t most, TopicOffsets& position, const Visitor& visit) {
  constexpr size_t kMostAtOnce = 1000;
  std::vector<rd_kafka_message_t*> taken(std::min(most, kMostAtOnce));
  MessageHeaders headers;
  connection_->BeginWaiting();
  for (bool has_moved = false; !has_moved;) {
    connection_->GoOnWaiting();
    const ssize_t count = RD(consume_batch_queue)(connection_->messages.get(), kPollMillis,
                                                  taken.data(), taken.size());
    const std::span batch(taken.data(), std::max<ssize_t>(count, 0));
    const std::shared_ptr<void> release(
        nullptr, [&](void* /*nothing*/) { std::ranges::for_each(batch, RD(message_destroy)); });
    const rd_kafka_topic_t* last_handle = nullptr;
    auto topic = position.end();
    for (const rd_kafka_message_t* message : batch) {
      // Reading needs no group. Committing to it says when that fails.
      if (message->err == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
        continue;
      }
      const bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !is_end) {
        connection_->Check(message->err, RD(message_errstr)(message));
      }
      if (std::exchange(last_handle, message->rkt) != message->rkt) {
        topic = position.find(std::string_view(RD(topic_name)(message->rkt)));
      }
      // An earlier run on this connection may have read other topics.
      if (topic == position.end()) {
        continue;
      }
      int64_t& next = topic->second.at(message->partition);
      if (!is_end && message->offset >= next) {
        const int64_t time_ms = RD(message_timestamp)(message, nullptr);
        headers.message = message;
        Message given{message->partition,
                      message->offset,
                      time_ms < 0 ? std::nullopt : std::optional(time_ms),
                      ViewOf(message->key, message->key_len),
                      ViewOf(message->payload, message->len),
                      message->offset > next,
                      &headers};
        visit(topic->first, given);
      }
      const int64_t reached = message->offset + (is_end ? 0 : 1);
      has_moved = has_moved || reached > next;
      next = std::max(next, reached);
    }
  }
}

void Client::Commit(const TopicOffsets& offsets) {
  if (std::exchange(connection_->committed, offsets) != offsets && !offsets.empty()) {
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
