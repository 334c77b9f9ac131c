#!/usr/bin/env bash
# Prints the licence notices of Go and of each module in a main package, by default the
# binary's. It fails if one has none.
set -euo pipefail
cd "$(dirname "$0")/../.."

notices() { # NAME DIR
	local files
	files=$(find "$2/" -maxdepth 1 -type f -regextype egrep -iregex '.*/(licen[cs]e|copying|notice|patents)[^/]*' | sort)
	[[ $files ]] || { echo "$1 has no licence in $2" >&2 && exit 1; }
	printf '\n======== %s ========\n\n' "$1"
	xargs -d '\n' cat <<<"$files"
}

echo "This build of Understudy contains the following software, under these terms."
notices "Go $(go env GOVERSION)" "$(go env GOROOT)"
GOOS=linux CGO_ENABLED=${CGO_ENABLED:-0} go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' "${1:-./cmd/understudy}" |
	sort -u | while read -r name dir; do notices "$name" "$dir"; done
