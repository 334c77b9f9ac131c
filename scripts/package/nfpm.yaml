# Paths start at the directory that scripts/package.sh fills.
name: understudy
arch: ${ARCH}
version: ${VERSION}
section: net
priority: optional
maintainer: The Understudy authors
homepage: https://github.com/understudy-ha/understudy
description: |
  Fault-tolerant message gateway
  A primary node forwards requests to an upstream server, once and in order.
  A backup overhears them by multicast, and takes over if the primary fails.
  Without multicast, three or five nodes form a quorum instead.
depends:
  - passwd # useradd
  - procps # kill, for reloading a unit
contents:
  - { src: understudy, dst: /usr/bin/understudy }
  - { src: systemd/*.service, dst: /usr/lib/systemd/system/ }
  - { src: systemd/*.slice, dst: /usr/lib/systemd/system/ }
  - { src: systemd/sysusers.conf, dst: /usr/lib/sysusers.d/understudy.conf }
  - { src: systemd/sysctl.conf, dst: /usr/lib/sysctl.d/30-understudy.conf }
  - { src: completions/understudy.bash, dst: /usr/share/bash-completion/completions/understudy }
  - { src: completions/understudy.zsh, dst: /usr/share/zsh/vendor-completions/_understudy }
  - { src: completions/understudy.fish, dst: /usr/share/fish/vendor_completions.d/understudy.fish }
  - { src: alerts.yml, dst: /usr/share/understudy/alerts.yml }
  - { src: "*.md", dst: /usr/share/doc/understudy/ }
  - { src: docs, dst: /usr/share/doc/understudy/docs, type: tree }
  # Slim images drop all else in this directory.
  - { src: NOTICES, dst: /usr/share/doc/understudy/copyright }
  - { dst: /etc/understudy, type: dir, file_info: { mode: 0755 } }
scripts:
  postinstall: ../package/postinst
  preremove: ../package/prerm
  postremove: ../package/postrm
