#!/bin/sh
# Runs many simulator seeds on all cores.
# Usage: scripts/simulate.sh [SEEDS [TIME [FIRST]]]
set -eu
cd "$(dirname "$0")/.."
exec go test ./internal/test/sim -count 1 -timeout 0 -v -run '^TestSeeds$' \
	-seeds "${1:-1000000}" -within "${2:-30m}" -first "${3:-1}"
