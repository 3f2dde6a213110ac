# Installs SQLMesh, dbt-duckdb and Airflow for tests/peers, and dlt, Sling and DuckDB for the
# benchmarks, under .dev/. Sourced after tools/environment.sh.

peers_dir=$state/peers

# In an environment of their own, since they pin many libraries.
install_peers() {
  echo "Installing SQLMesh and dbt-duckdb" >&2
  rm -rf "$peers_dir"
  "$env_dir/bin/python" -m venv "$peers_dir"
  # Or pip would take what Spark has for installed.
  PYTHONPATH= pip_in "$peers_dir" install --no-compile --requirement tools/peers-requirements.txt
  cp "$env_dir"/lib/python3.12/site-packages/silt-libstdcxx.pth "$peers_dir"/lib/python3.12/site-packages
  # Compiles just what each start of these tools imports.
  PYTHONDONTWRITEBYTECODE= PYTHONPATH= "$peers_dir/bin/python" \
    -c 'import dbt.adapters.duckdb, dbt.cli.main, dbt.task.build, dbt.tests.util, pandas, pyarrow, sqlmesh'
}

need_peers() {
  need_python
  once peers tools/peers-requirements.txt
  # Last, so that only dbt and sqlmesh are found there. silt import goes by those.
  export PEERS_PYTHON=$peers_dir/bin/python PATH=$PATH:$peers_dir/bin
}

install_airflow() {
  echo "Installing Airflow" >&2
  rm -rf "$state/airflow"
  "$env_dir/bin/python" -m venv "$state/airflow"
  PYTHONPATH= pip_in "$state/airflow" install --no-compile --no-deps \
    --requirement tools/airflow-requirements.txt
}

need_airflow() {
  need_python
  once airflow tools/airflow-requirements.txt
}

install_dlt() {
  echo "Installing dlt and Sling" >&2
  rm -rf "$state/dlt"
  "$env_dir/bin/python" -m venv "$state/dlt"
  PYTHONPATH= pip_in "$state/dlt" install --requirement tools/dlt-requirements.txt
}

need_dlt() {
  need_python
  once dlt tools/dlt-requirements.txt
  export DLT_PYTHON=$state/dlt/bin/python
  SLING=$(echo "$state"/dlt/lib/python3.??/site-packages/sling_linux_amd64/bin/sling-linux-amd64)
  chmod +x "$SLING"
  export SLING
}

install_duckdb_peer() {
  echo "Installing the newest DuckDB" >&2
  rm -rf "$state/duckdb-peer"
  pip_in "$env_dir" install --target "$state/duckdb-peer" \
    --requirement tools/duckdb-peer-requirements.txt
}

need_duckdb_peer() {
  need_python
  once duckdb_peer tools/duckdb-peer-requirements.txt
}
