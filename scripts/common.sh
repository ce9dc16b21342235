# shellcheck shell=bash
# Sourced by the scripts beside it: where things are, and how to get what is missing.

set -euo pipefail

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
sanitize=${STEMMA_SANITIZE:-}
build=$(realpath -m "${STEMMA_BUILD:-$root/build${sanitize:+-${sanitize//,/-}}}")

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# Installs those of the Debian packages that are missing. On another system that is left to the user.
need() {
  command -v dpkg-query >/dev/null || return 0
  local installed package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing with apt: ${missing[*]}"
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update </dev/null >&2 || say "apt could not update its lists; trying those that it has"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" </dev/null >&2 ||
    die "could not install them. As root, run: apt-get install ${missing[*]}"
}

# Configures a build folder, with any further arguments for CMake. Speaks only if that fails.
configure() {
  local folder=$1 output
  shift
  need gcc libc6-dev cmake ninja-build pkg-config tzdata liblua5.4-dev libedit-dev libglib2.0-dev \
    libjansson-dev libmicrohttpd-dev libmimalloc-dev libmsgpack-dev libsqlite3-dev libssl-dev libuv1-dev \
    libxxhash-dev libcurl4-openssl-dev libpq-dev libgnutls28-dev
  output=$(cmake -S "$root" -B "$folder" -G Ninja "$@" 2>&1) || die "CMake failed:"$'\n'"$output"
}

# Brings $build up to date. Standard output is left to the program that runs next.
build_all() (
  mkdir -p "$build"
  exec 9>"$build/.lock"
  flock 9
  configure "$build" -DSTEMMA_SANITIZE="$sanitize"
  [[ -x $build/stemma ]] || say "building in $build"
  cd "$build"
  ninja "$@" | sed -u '/^ninja: no work to do/d' >&2
)

# Ends in a benchmark's Lua file, with its `arg`. The program under test is the interpreter, so nothing is built.
run_lua() {
  need lua-socket lua-filesystem
  cd "$root"
  BENCH_FILE=$1 BENCH_ARGUMENTS=$(printf '%s\n' "${@:2}") LUA_PATH="?.lua;;" \
    exec "${STEMMA:?run this through scripts/bench}" repl <<<'do arg = {}
    for word in os.getenv("BENCH_ARGUMENTS"):gmatch("[^\n]+") do arg[#arg + 1] = word end
    dofile(os.getenv("BENCH_FILE")) end'
}
