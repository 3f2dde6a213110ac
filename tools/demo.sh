# Runs the payments example twice in a temporary folder. Usage: demo.sh PATH_TO_SILT
set -euo pipefail

PATH=$(dirname "$1"):$PATH
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
silt init "$project" >/dev/null
cd "$project"

show() {
  printf '\n$ %s\n' "$1"
  eval "$1"
}

echo "Two days of payments lie in landing/."
show 'silt run'
show 'silt sql "SELECT * FROM gold.daily_revenue ORDER BY day"'
printf '\nA third file lands, with a refund, a late payment, a repeat and a new payment.\n'
show 'cp later/* landing/'
show 'silt run'
show 'silt sql "SELECT * FROM gold.daily_revenue ORDER BY day"'
printf '\nFor a project of your own: build/silt init my-project\n'
