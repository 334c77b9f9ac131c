#!/usr/bin/env bash
# Builds the library, and puts it with its header and pkg-config file below PREFIX. It needs
# Go and a C compiler; set GOARCH and CC for another architecture.
#
#   [VERSION=1.2.3] [LIBDIR=lib] [DESTDIR=/stage] clients/c/build.sh PREFIX
set -euo pipefail
(($# == 1)) || { echo "usage: $0 PREFIX" >&2 && exit 2; }
prefix=$(realpath -ms "$1") libdir=${LIBDIR:-lib} version=${VERSION:-0.0.0}
root=$(realpath -ms "${DESTDIR:-}$prefix")
soname=libunderstudy.so.0
cd "$(dirname "$0")"

# Go writes a header of its own beside the library, which is not the public one.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp exports.map "$work"
CGO_ENABLED=1 go build -trimpath -buildmode=c-shared -o "$work/$soname" -ldflags "-w \
	${VERSION:+-X github.com/understudy-ha/understudy/internal/report.version=$VERSION} \
	-extldflags '-Wl,-soname,$soname -Wl,--version-script=$work/exports.map'" .

install -D -m 644 "$work/$soname" "$root/$libdir/$soname"
ln -sf "$soname" "$root/$libdir/libunderstudy.so"
install -D -m 644 understudy.h "$root/include/understudy.h"
install -D -m 644 /dev/stdin "$root/$libdir/pkgconfig/understudy.pc" <<END
prefix=$prefix

Name: understudy
Description: Terminals and upstreams of an Understudy gateway
Version: $version
Cflags: -I\${prefix}/include
Libs: -L\${prefix}/$libdir -lunderstudy
END
