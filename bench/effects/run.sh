#!/usr/bin/env bash
# Compares `transact` with pgbench, and `http` with wrk, each at 64 at once: bench/effects/run.sh [SECONDS]

# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/../../scripts/common.sh"

need lua5.4 lua-socket lua-filesystem postgresql wrk
build_all --quiet
cd "$root"
STEMMA=$build/stemma LUA_PATH="$build/lua/?.lua;$build/lua/?/init.lua;;" LUA_CPATH="$build/lua/?.so;;" \
  exec lua5.4 bench/effects/compare.lua "${1:-5}"
