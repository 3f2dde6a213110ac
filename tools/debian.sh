# Finds Chromium, promtool, PgBouncer and MariaDB. conda-forge has none of them, so they come from Debian unless
# they are installed. Sourced after tools/environment.sh.

# find_program VARIABLE NAME... exports the path of the program that the variable names, or else of
# the first that is installed.
find_program() {
  local variable=$1 name path
  shift
  for name in "${!variable:-}" "$@"; do
    if [ -n "$name" ] && path=$(command -v "$name"); then
      export "$variable=$path"
      return
    fi
  done
  return 1
}

# need_apt PROGRAM VARIABLE
need_apt() {
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "./dev test --all needs $1. Install it, or give its path in $2." >&2
    return 1
  fi
  echo "Installing $1" >&2
  apt-get -qq update >&2
}

# unpack_package NAME [OTHER...] puts all of them into the folder of the first.
unpack_package() {
  rm -rf "${state:?}/$1"
  mkdir -p "$state/$1"
  (
    cd "$state/$1"
    apt-get -qq -o APT::Sandbox::User=root download "$@"
    for package in ./*.deb; do dpkg -x "$package" .; done
  )
}

install_libraries_of() {
  apt-cache depends "$1" | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }' |
    DEBIAN_FRONTEND=noninteractive xargs apt-get -qq install --no-install-recommends >/dev/null
}

need_chromium() {
  find_program CHROMIUM chromium chromium-browser google-chrome && return
  need_apt Chromium CHROMIUM
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium \
    fonts-dejavu-core >/dev/null
  find_program CHROMIUM chromium
}

# Only unpacked, since installing the package would start a Prometheus.
need_promtool() {
  find_program PROMTOOL promtool "$state/prometheus/usr/bin/promtool" && return
  need_apt promtool PROMTOOL
  unpack_package prometheus
  find_program PROMTOOL "$state/prometheus/usr/bin/promtool"
}

# Only unpacked too, but its libraries are installed.
need_pgbouncer() {
  find_program PGBOUNCER pgbouncer "$state/pgbouncer/usr/sbin/pgbouncer" && return
  need_apt PgBouncer PGBOUNCER
  install_libraries_of pgbouncer
  unpack_package pgbouncer
  find_program PGBOUNCER "$state/pgbouncer/usr/sbin/pgbouncer"
}

need_mariadb() {
  find_program MARIADBD mariadbd "$state/mariadb-server-core/usr/sbin/mariadbd" && return
  need_apt MariaDB MARIADBD
  install_libraries_of mariadb-server-core
  unpack_package mariadb-server-core mariadb-server mariadb-client-core
  find_program MARIADBD "$state/mariadb-server-core/usr/sbin/mariadbd"
}
