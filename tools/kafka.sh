# Installs a Kafka broker, a schema registry and Debezium under .dev/, for tests/kafka and the
# benchmarks. Sourced after tools/spark.sh, whose Java and Ivy it uses.

kafka_dir=$state/kafka

install_kafka() {
  echo "Installing Kafka, a schema registry and Debezium" >&2
  rm -rf "$kafka_dir"
  ivy "$kafka_dir" -ivy tools/kafka-ivy.xml -types jar bundle archive \
    -retrieve "$kafka_dir/[conf]/[artifact]-[revision](-[classifier]).[ext]"
  tar -xzf "$kafka_dir"/registry/*.tar.gz -C "$kafka_dir/registry"
  rm -rf "$kafka_dir/ivy" "$kafka_dir"/registry/*.tar.gz
}

need_kafka() {
  need_spark
  once kafka tools/kafka-ivy.xml
}
