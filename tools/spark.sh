# Installs Java, Spark and Delta under .dev/, for tests/spark. Sourced after tools/environment.sh.

java_home=$state/java/lib/jvm
spark_dir=$state/spark

install_java() {
  create_environment "$state/java" tools/spark-environment.yml
}

# conda's Java has a list of certificate authorities of its own, which lacks any that were added to
# the system for a proxy. So the system's list is preferred.
java_with_system_trust() {
  local store options=()
  for store in /etc/ssl/certs/java/cacerts /etc/pki/java/cacerts; do
    if [ -r "$store" ]; then options=("-Djavax.net.ssl.trustStore=$store"); fi
  done
  "$java_home/bin/java" "${options[@]}" "$@"
}

# ivy FOLDER ARGUMENT... runs the Ivy that comes with Spark, with its cache in FOLDER/ivy.
ivy() {
  local folder=$1 output
  shift
  if ! output=$(java_with_system_trust -Divy.default.ivy.user.dir="$folder/ivy" \
    -jar "$spark_dir"/pyspark/jars/ivy-*.jar "$@" 2>&1); then
    echo "$output" >&2
    exit 1
  fi
}

# Puts the jars beside Spark's, so that tests fetch nothing.
fetch_jars() {
  local group name version
  grep -v '^#' tools/spark-jars.txt | while read -r group name version; do
    ivy "$spark_dir" -dependency "$group" "$name" "$version" -notransitive -confs master \
      -retrieve "$spark_dir/pyspark/jars/[artifact]-[revision].[ext]"
  done
  rm -rf "$spark_dir/ivy"
}

install_spark() {
  echo "Installing Spark and Delta" >&2
  rm -rf "$spark_dir"
  pip_in "$env_dir" install --target "$spark_dir" --requirement tools/spark-requirements.txt
  fetch_jars
}

need_spark() {
  need_python
  once java tools/spark-environment.yml
  once spark tools/spark-requirements.txt tools/spark-jars.txt
  export JAVA_HOME=$java_home SPARK_HOME=$spark_dir/pyspark
  export PYTHONPATH=$spark_dir${PYTHONPATH:+:$PYTHONPATH}
}
