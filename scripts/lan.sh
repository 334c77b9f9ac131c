#!/bin/bash
# A LAN of network namespaces for trying things by hand. It needs no root, and
# lives in a private namespace, so this machine's own network is not touched.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

subnet=10.77.0
pidfile=${XDG_RUNTIME_DIR:-$HOME}/.understudy-lan.pid

usage() {
	cat >&2 <<EOF
usage: $0 up [HOST...]         raise $subnet.0/24 (default hosts: upstream a b x desk)
       $0 run HOST [COMMAND]   run a command, or a shell, on a host
       $0 switch [COMMAND]     the same on the switch; each port is named port-HOST
       $0 down                 end every process on the LAN and remove it
EOF
	exit 2
}

die() {
	echo "lan.sh: $*" >&2
	exit 1
}

# The LAN lasts as long as one sleeping process. Its name guards against a
# stale file whose process id now belongs to something else.
is_up() {
	[[ -f $pidfile ]] && holder=$(<"$pidfile") && grep -qsa understudy-lan "/proc/$holder/cmdline"
}

on_switch() {
	is_up || die "no LAN is up; run: $0 up"
	exec nsenter --target "$holder" --user --net --mount --preserve-credentials --wd="$PWD" "$@"
}

# build runs inside the new namespaces.
build() {
	mount -t tmpfs tmpfs /run # For ip netns.
	ip link add br0 type bridge mcast_snooping 1 mcast_igmp_version 3 mcast_query_response_interval 10 \
		mcast_query_interval 200 mcast_startup_query_interval 20
	ip link set br0 type bridge mcast_querier 1
	ip link set br0 addrgenmode none up
	local n=0 host
	for host; do
		n=$((n + 1))
		ip netns add "$host"
		ip link add "port-$host" type veth peer name eth0 netns "$host"
		ip link set "port-$host" addrgenmode none master br0 up
		ip -n "$host" link set eth0 addrgenmode none gso_max_segs 1 # MTU-size frames, as on a wire.
		ip -n "$host" link set eth0 up
		ip -n "$host" link set lo up
		ip -n "$host" address add "$subnet.$n/24" dev eth0
		printf '%-10s %s\n' "$host" "$subnet.$n"
	done
	setsid bash -c 'exec -a understudy-lan sleep infinity' </dev/null &>/dev/null 3>&- &
	echo $! >&3
}

up() {
	! is_up || die "a LAN is up already; run: $0 down"
	(($#)) || set -- upstream a b x desk
	local host
	for host; do
		[[ $host =~ ^[a-z][a-z0-9-]{0,9}$ ]] || die "host '$host': use up to 10 lower-case letters, digits and dashes"
	done
	unshare --map-root-user --net --mount bash -euc "subnet=$subnet; $(declare -f build); build \"\$@\"" lan.sh "$@" 3>"$pidfile"
}

down() {
	is_up || die "no LAN is up"
	local pids
	# shellcheck disable=SC2016 # Expanded on the switch.
	pids=$(on_switch sh -c 'for host in $(ls /run/netns); do ip netns pids "$host"; done')
	# shellcheck disable=SC2086 # One word per process.
	kill -KILL $pids "$holder" 2>/dev/null || true
	rm -f "$pidfile"
}

case ${1-} in
up) up "${@:2}" ;;
down) down ;;
run)
	(($# >= 2)) || usage
	(($# >= 3)) || set -- "$@" "${SHELL:-sh}"
	on_switch ip netns exec "${@:2}"
	;;
switch)
	(($# >= 2)) || set -- "$@" "${SHELL:-sh}"
	on_switch "${@:2}"
	;;
*) usage ;;
esac
