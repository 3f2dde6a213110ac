# Finds Chromium for tests/web. conda-forge has none. Sourced after tools/environment.sh.

need_browser() {
  local name
  for name in "${CHROMIUM:-}" chromium chromium-browser google-chrome; do
    if [ -n "$name" ] && CHROMIUM=$(command -v "$name"); then
      export CHROMIUM
      return
    fi
  done
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "The web page's tests need Chromium. Install it, or name its program in CHROMIUM." >&2
    return 1
  fi
  echo "Installing Chromium" >&2
  apt-get -qq update >&2
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium \
    fonts-dejavu-core >/dev/null
  CHROMIUM=$(command -v chromium)
  export CHROMIUM
}
