#!/usr/bin/env bash
# Builds a .deb and a tarball for each architecture, into dist/, and what
# scripts/package/clients.sh builds for C and Python.
#
#   [VERSION=1.2.3] scripts/package.sh [ARCH...]     (default: amd64 arm64)
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
(($#)) || set -- amd64 arm64

# A commit after v1.2.3 is 1.2.3+4.gabc1234, which sorts after it; with no tag, 0.0.0 stands in.
if [[ -z ${VERSION:-} ]]; then
	VERSION=$(git describe --tags --match 'v[0-9]*' 2>/dev/null) ||
		VERSION=0.0.0-$(git rev-list --count HEAD)-g$(git rev-parse --short HEAD)
	VERSION=$(sed -E 's/-([0-9]+)-(g[0-9a-f]+)$/+\1.\2/' <<<"$VERSION")
fi
export VERSION=${VERSION#v}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
dist=$PWD/dist
mkdir -p "$dist"
GOBIN=$work go install "$nfpm"

# The tarball is this directory, and nfpm.yaml says where the .deb puts each part.
name=understudy-$VERSION
stage=$work/$name
mkdir -p "$stage"/{completions,systemd}
cp systemd/*.service systemd/*.slice systemd/*.conf "$stage/systemd"
cp -r README.md CHANGELOG.md docs "$stage"
scripts/package/notices.sh >"$stage/NOTICES"
cp monitoring/alerts.yml "$stage"
for shell in bash zsh fish; do
	CGO_ENABLED=0 go run -trimpath ./cmd/understudy completion "$shell" >"$stage/completions/understudy.$shell"
done
cp -r scripts/package "$work"

for arch; do
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -o "$stage/understudy" \
		-ldflags "-s -w -X github.com/understudy-ha/understudy/internal/report.version=$VERSION" ./cmd/understudy
	tar -czf "$dist/understudy_${VERSION}_linux_$arch.tar.gz" --owner=0 --group=0 --sort=name -C "$work" "$name"
	(cd "$stage" && ARCH=$arch ../nfpm package --config ../package/nfpm.yaml --target "$dist/understudy_${VERSION}_$arch.deb" >/dev/null)
	ls "$dist/understudy_${VERSION}_"*"$arch".*
	scripts/package/clients.sh "$VERSION" "$arch" "$dist"
done
