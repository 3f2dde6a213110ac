# Installs what tests/iceberg runs against, under .dev/: a Spark that Iceberg has a runtime for,
# Iceberg's REST catalog, Unity Catalog, moto, and a DuckDB with its Iceberg extension. Sourced after
# tools/spark.sh, whose Java and Ivy it uses.

iceberg_dir=$state/iceberg

install_iceberg() {
  echo "Installing Spark with Iceberg, and the catalog servers" >&2
  rm -rf "$iceberg_dir"
  "$env_dir/bin/python" -m venv "$iceberg_dir"
  PYTHONPATH= pip_in "$iceberg_dir" install --no-compile --requirement tools/iceberg-requirements.txt
  ivy "$iceberg_dir" -ivy tools/iceberg-ivy.xml -types jar bundle test-jar \
    -retrieve "$iceberg_dir/jars/[conf]/[artifact]-[revision](-[classifier]).[ext]"
  rm -rf "$iceberg_dir/ivy"
}

need_iceberg() {
  need_spark
  once iceberg tools/iceberg-requirements.txt tools/iceberg-ivy.xml
}
