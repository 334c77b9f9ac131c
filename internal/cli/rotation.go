package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/understudy-ha/understudy/internal/report"
)

// writeProcesses prints the terminals' releases, and who holds a rotation up.
func writeProcesses(w io.Writer, c report.Cluster) {
	if len(c.Terminals) > 0 {
		fmt.Fprint(w, "\nTERMINALS\tVERSION\tKEY\tNAMES\n")
	}
	for _, f := range c.Terminals {
		names := list(f.Names)
		if f.Count > len(f.Names) {
			names += ", ..."
		}
		key := f.Keys.Current
		if f.Issued {
			key = "issued from " + key
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\n", f.Count, printable(f.Version), key, names)
	}
	for _, r := range c.Rotations {
		fmt.Fprintf(w, "\nThe %s key is changing from %s to %s\n", r.Key, r.Old, r.New)
		line := func(what string, names []string) {
			if len(names) > 0 {
				fmt.Fprintf(w, "  %s\t%s\n", what, list(names))
			}
		}
		line("not heard", r.Unheard)
		line("lack the new key", r.LackingNew)
		line("send with the old key", r.SendingOld)
		if len(r.SendingOld) == 0 {
			line("need their keys issued again", r.ToReissue)
			line("accept the old key", r.AcceptingOld)
		}
		if r.Next != "" {
			fmt.Fprintf(w, "  safe now\tunderstudy keys %s %s\n", r.Next, r.Key)
		}
	}
}

func list(names []string) string { return printable(strings.Join(names, ", ")) }

// printable keeps text from the network from steering a terminal.
func printable(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(s)
	}
	return s
}
