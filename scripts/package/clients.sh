#!/usr/bin/env bash
# Builds libunderstudy's development .deb, and the Python wheel with the library inside.
# If a tool is missing, it leaves out what needs it, and says so.
#
#   scripts/package/clients.sh VERSION ARCH DIST
set -euo pipefail
(($# == 3)) || { echo "usage: $0 VERSION ARCH DIST" >&2 && exit 2; }
version=$1 arch=$2 dist=$(realpath -m "$3")
cd "$(dirname "$0")/../.."
umask 022

leave_out() { echo "Left out for $arch: $1, for lack of $2." >&2; }

case $arch in
amd64) machine=x86_64 ;;
arm64) machine=aarch64 ;;
*) leave_out "the C library and the wheel" "a port to it" && exit ;;
esac
cc=$machine-linux-gnu-gcc
[[ $arch != "$(go env GOHOSTARCH)" ]] || cc=$(go env CC)
command -v "${cc%% *}" >/dev/null || { leave_out "the C library and the wheel" "the compiler $cc" && exit; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist"
deb=$work/deb libdir=lib/$machine-linux-gnu
library=$deb/usr/$libdir/libunderstudy.so.0
VERSION=$version CC=$cc GOOS=linux GOARCH=$arch LIBDIR=$libdir DESTDIR=$deb clients/c/build.sh /usr
CGO_ENABLED=1 scripts/package/notices.sh ./clients/c >"$work/NOTICES"
# The library needs the newest version of glibc that it names.
glibc=$(grep -aoE 'GLIBC_2\.[0-9]+' "$library" | sort -uV | tail -n 1)
glibc=${glibc#GLIBC_}

build_deb() {
	local doc=$deb/usr/share/doc/libunderstudy-dev file=$dist/libunderstudy-dev_${version}_$arch.deb
	install -D -m 644 "$work/NOTICES" "$doc/copyright"
	install -D -m 644 -t "$doc/examples" examples/cpp/*.cpp
	mkdir "$deb/DEBIAN"
	echo "activate-noawait ldconfig" >"$deb/DEBIAN/triggers"
	cat >"$deb/DEBIAN/control" <<-END
		Package: libunderstudy-dev
		Version: ${version/-/\~}
		Architecture: $arch
		Section: libdevel
		Priority: optional
		Maintainer: The Understudy authors
		Homepage: https://github.com/understudy-ha/understudy
		Depends: libc6 (>= $glibc)
		Description: C library for the Understudy gateway
		 The shared library, header and pkg-config file for terminals and upstreams.
	END
	dpkg-deb --root-owner-group -Zgzip --build "$deb" "$file" >/dev/null
	echo "$file"
}

build_wheel() ( # PYTHON
	source=$work/wheel
	cp -r clients/python "$source"
	cp "$library" "$work/NOTICES" "$source/understudy"
	cd "$source"
	sed -i "s/^version = .*/version = \"$version\"/" pyproject.toml
	printf '[bdist_wheel]\nplat_name = manylinux_%s_%s\n' "${glibc/./_}" "$machine" >setup.cfg
	"$1" -c 'from setuptools import build_meta; build_meta.build_wheel("dist")' >log 2>&1 || { cat log >&2 && exit 1; }
	cp dist/*.whl "$dist"
	echo "$dist/$(basename dist/*.whl)"
)

find_python() {
	local python check='import setuptools, wheel; assert int(setuptools.__version__.split(".")[0]) >= 64'
	for python in python3 /usr/bin/python3; do
		if "$python" -c "$check" 2>/dev/null; then
			echo "$python" && return
		fi
	done
	return 1
}

if command -v dpkg-deb >/dev/null; then
	build_deb
else
	leave_out "the development .deb" dpkg-deb
fi
if python=$(find_python); then
	build_wheel "$python"
else
	leave_out "the wheel" "python3 with setuptools 64 and wheel"
fi
