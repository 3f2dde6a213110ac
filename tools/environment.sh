# Installs what ./dev needs under .dev/. Each part is redone only when the file that pins it changes.

state=$root/.dev
env_dir=$state/env

conda_client() {
  local client
  for client in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    if [ -n "$client" ] && command -v "$client"; then return; fi
  done
  echo "./dev needs a conda client: install micromamba (https://mamba.readthedocs.io), then try again." >&2
  return 1
}

# once NAME FILE... runs install_NAME unless it has already run for these files at this location.
once() {
  local name=$1 stamp
  shift
  stamp=$({ echo "$root"; cat "$@"; } | sha256sum)
  [ "$(cat "$state/$name.stamp" 2>/dev/null)" = "$stamp" ] && return
  "install_$name"
  echo "$stamp" >"$state/$name.stamp"
}

# create_environment FOLDER FILE
create_environment() {
  local client
  client=$(conda_client)
  echo "Creating ${1#"$root"/} from $2" >&2
  mkdir -p "$state"
  rm -rf "$1"
  if [ "$(basename "$client")" = micromamba ]; then
    "$client" create --quiet --yes --prefix "$1" --file "$2" >&2
  else
    CONDA_ALWAYS_YES=true "$client" env create --quiet --prefix "$1" --file "$2" >&2
  fi
}

pip_in() {
  local prefix=$1
  shift
  PIP_ROOT_USER_ACTION=ignore "$prefix/bin/python" -m pip --quiet --disable-pip-version-check "$@"
}

install_toolchain() {
  create_environment "$env_dir" environment.yml
  rm -rf "$state"/{python,duckdb}.stamp "$root"/build/{,*/}CMakeCache.txt
}

# The library goes beside the others, so that it finds the environment's libstdc++.
install_duckdb() {
  local package digest
  echo "Fetching DuckDB" >&2
  rm -rf "$state/duckdb"
  mkdir -p "$state/duckdb"
  read -r package digest < <(grep -v '^#' tools/duckdb-library.txt)
  package=$state/duckdb/$(npm pack --silent --no-update-notifier --pack-destination "$state/duckdb" "$package")
  sha256sum --check --quiet <<<"$digest $package"
  tar -xzf "$package" -C "$env_dir/lib" --strip-components 1 package/libduckdb.so
  patchelf --set-rpath '$ORIGIN' "$env_dir/lib/libduckdb.so"
  pip_in "$env_dir" download --no-deps --no-binary duckdb --dest "$state/duckdb" \
    --requirement tools/duckdb-source.txt
  tar -xzf "$state"/duckdb/*.tar.gz -C "$state/duckdb" --strip-components 4 \
    --wildcards '*/external/duckdb/src/include' '*/external/duckdb/third_party/*/LICENSE*'
  tar -xzf "$package" -C "$state/duckdb" --strip-components 1 package/LICENSE
  # The TPC-H queries, for the benchmarks.
  tar -xzf "$state"/duckdb/*.tar.gz -C "$state/duckdb" --strip-components 6 \
    --wildcards '*/external/duckdb/extension/tpch/dbgen/queries'
  rm "$state"/duckdb/*.tar.gz "$package"
}

install_python() {
  echo "Installing the Python tools" >&2
  pip_in "$env_dir" install --requirement tools/requirements.txt
  # PyPI's wheels would load the system's libstdc++, which may be too old for build/python/silt.
  echo 'import _ctypes; _ctypes.dlopen("libstdc++.so.6", 2)' \
    >"$env_dir/lib/python3.12/site-packages/silt-libstdcxx.pth"
}

install_servers() {
  create_environment "$state/servers" tools/servers-environment.yml
}

need_servers() {
  once servers tools/servers-environment.yml
}

# install_from_npm NAME installs the package of tools/NAME.txt.
install_from_npm() {
  echo "Installing $1" >&2
  rm -rf "${state:?}/$1"
  npm install --prefix "$state/$1" --loglevel error --no-audit \
    --no-fund --no-update-notifier --ignore-scripts "$(grep -v '^#' "tools/$1.txt")" >&2
}

install_azurite() { install_from_npm azurite; }

need_azurite() {
  need_toolchain
  once azurite tools/azurite.txt
}

install_kinesalite() { install_from_npm kinesalite; }

need_kinesalite() {
  need_toolchain
  once kinesalite tools/kinesalite.txt
}

install_older_pythons() {
  create_environment "$state/python3.10" tools/python3.10-environment.yml
  create_environment "$state/python3.11" tools/python3.11-environment.yml
}

need_older_pythons() {
  once older_pythons tools/python3.1?-environment.yml
}

need_toolchain() {
  once toolchain environment.yml
  export PATH=$env_dir/bin:$PATH
  once duckdb tools/duckdb-{library,source}.txt
}

need_python() {
  need_toolchain
  once python tools/requirements.txt
}
