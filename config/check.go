package config

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// A value is any TOML scalar as text, so that a value of the wrong type gets
// the same message and cure as any other wrong value. Empty means not set.
type value string

func (v *value) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return errors.New("empty: give the key a value, or remove it")
	}
	*v = value(text)
	return nil
}

// A checker converts values and collects their faults. After a fault it returns
// the default, so that one mistake is reported once.
type checker struct {
	dir    string
	names  []string
	faults []error
}

func (k *checker) fail(key, format string, args ...any) {
	k.faults = append(k.faults, fmt.Errorf("%s: %s", key, fmt.Sprintf(format, args...)))
}

func (k *checker) boolean(key string, v value, usual bool) bool {
	if v == "true" || v == "false" {
		return v == "true"
	}
	if v != "" {
		k.fail(key, "%q is neither true nor false: write one of those", v)
	}
	return usual
}

func (k *checker) number(key string, v value, usual, least, most int64) int64 {
	if v == "" {
		return usual
	}
	n, err := strconv.ParseInt(string(v), 10, 64)
	if err != nil || n < least || n > most {
		k.fail(key, "%q will not do: use a whole number from %d to %d", v, least, most)
		return usual
	}
	return n
}

// A size has no commas, since "1,5MiB" would read as 15 MiB.
var sizeForm = regexp.MustCompile(`^\d+(\.\d+)? ?[A-Za-z]*$`)

func (k *checker) size(key string, v value, usual, least, most uint64) int {
	if v == "" {
		return int(usual)
	}
	n, err := humanize.ParseBytes(string(v))
	if err != nil || !sizeForm.MatchString(string(v)) || n < least || n > most {
		k.fail(key, "%q will not do: use a size from %q to %q", v, humanize.IBytes(least), humanize.IBytes(most))
		return int(usual)
	}
	return int(n)
}

func (k *checker) duration(key string, v value, usual time.Duration) time.Duration {
	if v == "" {
		return usual
	}
	d, err := time.ParseDuration(string(v))
	if err != nil {
		k.fail(key, "%q is not a duration: write a number and a unit (ms, s, m or h) in quotes, such as %q", v, usual)
		return usual
	}
	return d
}

func (k *checker) timeout(key string, v value, usual, beat time.Duration) time.Duration {
	d := k.duration(key, v, usual)
	if d <= beat {
		k.fail(key, "%v would run out between two beats: make it longer than failover.beat (%v)", d, beat)
	}
	return d
}

func (k *checker) group(key string, v value) netip.AddrPort {
	const cure = `use an address in 239.0.0.0/8 and a port, such as "239.192.0.1:7401"`
	g, err := netip.ParseAddrPort(string(v))
	switch {
	case v == "":
		k.fail(key, "missing: %s", cure)
	case err != nil || g.Port() == 0:
		k.fail(key, "%q is not an address and a port: %s", v, cure)
	case !g.Addr().Is4() || !g.Addr().IsMulticast():
		k.fail(key, "%v is not an IPv4 multicast address: %s", g.Addr(), cure)
	default:
		return g
	}
	return netip.AddrPort{}
}

// Names end up in paths, unit names and datagrams.
var nameForm = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,15}$`)

func (k *checker) name(key, name string) string {
	switch {
	case !nameForm.MatchString(name):
		k.fail(key, "%q will not do: use 1 to 16 of a-z, 0-9, _ and -, starting with a letter or digit", name)
	case slices.Contains(k.names, name):
		k.fail(key, "%q is used twice: give each node and arbiter its own name", name)
	}
	k.names = append(k.names, name)
	return name
}

func (k *checker) path(path string) string {
	switch {
	case path == "":
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(k.dir, path)
}
