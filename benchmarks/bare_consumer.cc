// Reads a topic with librdkafka and parses each message with simdjson, and does nothing else.
// Prints their number and the sum of their ids. Arguments: broker, topic, number of partitions.

#include <librdkafka/rdkafka.h>
#include <simdjson.h>

#include <array>
#include <cstdio>
#include <span>
#include <string>

int main(int /*count*/, char** arguments) {
  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  // As silt sets them.
  for (const auto& [name, value] : {std::pair<const char*, const char*>("group.id", "bare"),
                                    {"bootstrap.servers", arguments[1]},
                                    {"enable.auto.commit", "false"},
                                    {"enable.auto.offset.store", "false"},
                                    {"enable.partition.eof", "true"},
                                    {"enable.metrics.push", "false"},
                                    {"check.crcs", "true"},
                                    {"fetch.wait.max.ms", "20"},
                                    {"fetch.queue.backoff.ms", "5"}}) {
    rd_kafka_conf_set(conf, name, value, nullptr, 0);
  }
  rd_kafka_t* consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, nullptr, 0);
  int unfinished = std::stoi(arguments[3]);
  rd_kafka_topic_partition_list_t* partitions = rd_kafka_topic_partition_list_new(unfinished);
  for (int partition = 0; partition < unfinished; ++partition) {
    rd_kafka_topic_partition_list_add(partitions, arguments[2], partition)->offset = 0;
  }
  rd_kafka_assign(consumer, partitions);

  rd_kafka_queue_t* queue = rd_kafka_queue_get_consumer(consumer);
  simdjson::dom::parser parser;
  std::array<rd_kafka_message_t*, 1000> messages{};
  long count = 0;
  long sum = 0;
  while (unfinished > 0) {
    const ssize_t taken = rd_kafka_consume_batch_queue(queue, 2, messages.data(), messages.size());
    for (rd_kafka_message_t* message : std::span(messages).first(taken)) {
      if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        --unfinished;
      } else if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        std::fprintf(stderr, "%s\n", rd_kafka_message_errstr(message));
        return 1;
      } else {
        sum +=
            int64_t(parser.parse(static_cast<const char*>(message->payload), message->len)["id"]);
        ++count;
      }
      rd_kafka_message_destroy(message);
    }
  }
  std::printf("%ld,%ld\n", count, sum);
  std::fflush(stdout);
  std::_Exit(0);
}
