package config

import (
	"cmp"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/fixwire"
)

// FIX is the session with the venue at an upstream.url such as
// fix://HOST:PORT?sender=GATEWAY&target=VENUE.
type FIX struct {
	Version       string // It is the BeginString.
	ApplVersion   string // It is the DefaultApplVerID, with FIXT.1.1.
	SecondAddress string
	Heartbeat     time.Duration
	LogonFields   []string // Each is tag=value.
	Credentials   string   // This file holds further fields for the Logon.
	RefusedLogons int      // Each node lets the venue refuse so many Logons in a minute.
	Rate          int      // It limits the messages in a second. Zero is no limit.

	Schedule string // It is empty if the session's numbers never start afresh.
	TimeZone string
	Guard    time.Duration // The session stays closed for so long on either side of a period's bounds.

	MessageTypes  []string // These pass besides D, F, G and H.
	HeaderTags    []int    // Terminals may set these fields of the header.
	OrderDeadline time.Duration
	MaxID         int      // It bounds a ClOrdID with its prefix.
	Aliases       []string // Each is TERMINAL=PREFIX.
	SharedFeed    bool     // Ids get no prefix, and all terminals read one feed.
	House         string   // This terminal's feed has the reports with no owner.

	ReplaysEverything bool // The venue gap-fills nothing but the session's own messages.
	Retention         time.Duration
	RetentionBytes    int

	schedule schedule
}

// IsFIX reports whether the upstream is a FIX venue.
func (u Upstream) IsFIX() bool {
	return u.URL != nil && (u.URL.Scheme == "fix" || u.URL.Scheme == "fixs")
}

// CompIDs returns the names of the gateway and of the venue in a FIX upstream's URL.
func (u Upstream) CompIDs() (sender, target string) {
	query := u.URL.Query()
	return query.Get("sender"), query.Get("target")
}

// DefaultDeadline returns how long a request that has no deadline of its own may wait
// before it starts, or zero for ever. Only FIX orders have such a limit, and not cancels
// or status requests, which do no harm by coming late.
func (c *Config) DefaultDeadline(body []byte) time.Duration {
	if c.FIX.OrderDeadline == 0 || len(body) < 5 || string(body[:3]) != "35=" {
		return 0
	}
	if t := string(body[3:4]); (t == fixwire.Cancel || t == fixwire.StatusRequest) && (body[4] == '|' || body[4] == fix.SOH) {
		return 0
	}
	return c.FIX.OrderDeadline
}

var (
	compIDForm  = regexp.MustCompile(`^[!-~]{1,64}$`)
	msgTypeForm = regexp.MustCompile(`^[A-Za-z0-9]{1,3}$`)
)

// IsFIXPrefix reports whether a name can go before a terminal's ClOrdIDs.
func IsFIXPrefix(name string) bool {
	// Each report is checked, which is too often for a regular expression.
	return name != "" && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

// IsLogonField reports whether text is one field that a Logon may be given. The gateway
// sets the others itself, and never asks for a reset, which would destroy undelivered reports.
func IsLogonField(text string) bool {
	s := fix.Scan([]byte(text + "\x01"))
	own := []fix.Tag{fix.MsgType, fixwire.EncryptMethod, fixwire.HeartBtInt, fixwire.ResetSeqNumFlag, fixwire.NextExpectedSeqNum, fixwire.DefaultApplVerID}
	return !strings.ContainsRune(text, fix.SOH) && s.Next() && len(s.Value) > 0 && !fixwire.IsSession(s.Tag) && !slices.Contains(own, s.Tag)
}

type fixFile struct {
	Version           value    `toml:"version"`
	ApplVersion       value    `toml:"appl_version"`
	SecondAddress     value    `toml:"second_address"`
	Heartbeat         value    `toml:"heartbeat"`
	LogonFields       []string `toml:"logon_fields"`
	Credentials       value    `toml:"credentials_file"`
	RefusedLogons     value    `toml:"refused_logons"`
	Rate              value    `toml:"rate"`
	Schedule          value    `toml:"schedule"`
	TimeZone          value    `toml:"time_zone"`
	Guard             value    `toml:"guard"`
	MessageTypes      []string `toml:"message_types"`
	HeaderTags        []value  `toml:"header_tags"`
	OrderDeadline     value    `toml:"order_deadline"`
	MaxID             value    `toml:"max_id"`
	Aliases           []string `toml:"aliases"`
	SharedFeed        value    `toml:"shared_feed"`
	House             value    `toml:"house"`
	ReplaysEverything value    `toml:"replays_everything"`
	Retention         value    `toml:"retention"`
	RetentionBytes    value    `toml:"retention_bytes"`
}

func (f *file) fix(k *checker, u Upstream) FIX {
	from := &f.FIX
	if !u.IsFIX() {
		if !reflect.ValueOf(*from).IsZero() {
			k.fail("fix", "it has no effect here: remove the table, or set upstream.url to a fix:// URL")
		}
		return FIX{}
	}
	if f.isQuorum() {
		k.fail("upstream.url", "a FIX session needs a pair, not a quorum")
	}
	c := FIX{
		Version: string(cmp.Or(from.Version, "FIX.4.4")), ApplVersion: string(from.ApplVersion), SecondAddress: string(from.SecondAddress),
		Heartbeat:     k.duration("fix.heartbeat", from.Heartbeat, time.Second),
		RefusedLogons: int(k.number("fix.refused_logons", from.RefusedLogons, 60, 1, 10000)),
		Rate:          int(k.number("fix.rate", from.Rate, 0, 2, 10_000_000)),
		Schedule:      string(from.Schedule), TimeZone: string(cmp.Or(from.TimeZone, "UTC")),
		Guard:       k.duration("fix.guard", from.Guard, 10*time.Second),
		LogonFields: from.LogonFields, MessageTypes: from.MessageTypes, Aliases: from.Aliases,
		OrderDeadline:     k.duration("fix.order_deadline", from.OrderDeadline, 10*time.Second),
		MaxID:             int(k.number("fix.max_id", from.MaxID, 64, 4, 1024)),
		SharedFeed:        k.boolean("fix.shared_feed", from.SharedFeed, false),
		House:             string(cmp.Or(from.House, "house")),
		ReplaysEverything: k.boolean("fix.replays_everything", from.ReplaysEverything, false),
		Retention:         k.duration("fix.retention", from.Retention, 7*24*time.Hour),
		RetentionBytes:    k.size("fix.retention_bytes", from.RetentionBytes, 512*humanize.MiByte, 8*humanize.MiByte, 64*humanize.GiByte),
	}
	c.Credentials = k.credential(from.Credentials)
	for _, v := range from.HeaderTags {
		t := k.number("fix.header_tags", v, 50, 1, 1<<20)
		if !fixwire.IsRouting(fix.Tag(t)) {
			k.fail("fix.header_tags", "%d cannot be left to terminals: use 50, 57, 115, 116, 128, 129, or 142 to 145", t)
		}
		c.HeaderTags = append(c.HeaderTags, int(t))
	}
	k.venue(u)
	c.checkSession(k)
	c.checkOrders(k)
	c.schedule = k.schedule(c.Schedule, c.TimeZone)
	return c
}

func (k *checker) venue(u Upstream) {
	sender, target := u.CompIDs()
	if u.URL.Port() == "" || strings.Trim(u.URL.Path, "/") != "" || len(u.URL.Query()) != 2 || !compIDForm.MatchString(sender) || !compIDForm.MatchString(target) {
		k.fail("upstream.url", "write a venue as 'fix://HOST:PORT?sender=GATEWAY&target=VENUE', or with fixs:// for TLS; a shell needs the quotes")
	}
}

func (c *FIX) checkSession(k *checker) {
	switch c.Version {
	case "FIXT.1.1":
		c.ApplVersion = cmp.Or(c.ApplVersion, "9")
		k.number("fix.appl_version", value(c.ApplVersion), 9, 2, 10)
	case "FIX.4.2", "FIX.4.4":
		if c.ApplVersion != "" {
			k.fail("fix.appl_version", `it has no effect here: remove it, or set fix.version to "FIXT.1.1"`)
		}
	default:
		k.fail("fix.version", `%q will not do: use "FIX.4.2", "FIX.4.4" or "FIXT.1.1"`, c.Version)
	}
	host, port, _ := net.SplitHostPort(c.SecondAddress)
	if n, _ := strconv.ParseUint(port, 10, 17); c.SecondAddress != "" && (host == "" || n == 0 || n > 65535) {
		k.fail("fix.second_address", "%q is not a host and a port: write HOST:PORT", c.SecondAddress)
	}
	if c.Heartbeat < time.Second || c.Heartbeat%time.Second != 0 {
		k.fail("fix.heartbeat", `%v will not do: use whole seconds, such as "1s"`, c.Heartbeat)
	}
	positive := func(key string, d time.Duration) {
		if d <= 0 {
			k.fail(key, "%v will not do: use a positive duration", d)
		}
	}
	positive("fix.guard", c.Guard)
	positive("fix.order_deadline", c.OrderDeadline)
	positive("fix.retention", c.Retention)
	for i, field := range c.LogonFields {
		if !IsLogonField(field) {
			k.fail("fix.logon_fields", `number %d will not do: write each as "553=user", and leave out those that the gateway sets, 141 and 789`, i+1)
		} else if strings.HasPrefix(field, "554=") {
			k.fail("fix.logon_fields", "it holds a password, and every host can read this file: use fix.credentials_file")
		}
	}
}

func (c *FIX) checkOrders(k *checker) {
	for _, t := range c.MessageTypes {
		if !msgTypeForm.MatchString(t) || fixwire.IsAdministrative([]byte(t)) {
			k.fail("fix.message_types", `%q will not do: list types of application message, such as "AB"`, t)
		}
	}
	var terminals, prefixes []string
	for _, pair := range c.Aliases {
		i := strings.LastIndexByte(pair, '=')
		if i < 1 || !IsFIXPrefix(pair[i+1:]) {
			k.fail("fix.aliases", `%q will not do: write each as "TERMINAL=ALIAS", with an alias of letters, digits, '.', '_' and '-'`, pair)
			continue
		}
		if slices.Contains(terminals, pair[:i]) || slices.Contains(prefixes, pair[i+1:]) {
			k.fail("fix.aliases", "%q repeats a terminal or an alias: give each terminal one alias of its own", pair)
		}
		terminals, prefixes = append(terminals, pair[:i]), append(prefixes, pair[i+1:])
	}
	if !slices.Contains(terminals, c.House) && (!IsFIXPrefix(c.House) || slices.Contains(prefixes, c.House)) {
		k.fail("fix.house", "%q will not do: name a terminal, with letters, digits, '.', '_' and '-', that is no other's alias", c.House)
	}
}
