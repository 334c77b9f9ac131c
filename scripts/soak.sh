#!/usr/bin/env bash
# Runs the tests that are too long for CI. The fault suite judges times, so use a
# quiet machine. Every stage runs, even after one has failed.
#
#   [SEEDS=100000000] [WITHIN=8m] [FIRST=random] scripts/soak.sh [faults|sabotage|seeds]...
set -euo pipefail
cd "$(dirname "$0")/.."
export CI=true # A test that would skip fails instead.

run() { go test "$1" -count 1 -timeout 0 "${@:2}"; }

# With -strict a service goes through 100 kills and snapshots of 1 GiB, under each ack.
# That needs about 12 GiB of memory and as much disk.
faults() {
	local status=0
	run ./internal/test/faults -strict || status=1
	run ./internal/test/venues -strict || status=1
	run ./upstream -strict || status=1
	return $status
}

sabotage() { run ./internal/test/sim -run Sabotage -sabotage; }

# CI always runs the first few thousand seeds, so these start far beyond them. WITHIN
# is for each of the four kinds of world.
seeds() {
	local first=${FIRST:-$(((RANDOM + 1) << 30 | RANDOM << 15))}
	echo "seeds from $first"
	run ./internal/test/sim -v -run '^Test(Seeds|FIX|Service|QuorumConnector)$' -seeds "${SEEDS:-100000000}" -within "${WITHIN:-8m}" -first "$first"
}

(($#)) || set -- faults sabotage seeds
for stage; do
	if [[ ! $stage =~ ^(faults|sabotage|seeds)$ ]]; then
		echo "soak.sh: there is no stage '$stage': use faults, sabotage or seeds" >&2
		exit 2
	fi
done

failed=()
for stage; do
	printf '\n== %s (at %ds)\n' "$stage" "$SECONDS"
	"$stage" || failed+=("$stage")
done
if ((${#failed[@]})); then
	echo "soak.sh: failed: ${failed[*]}" >&2
	exit 1
fi
