package config

import (
	"strings"
	"time"
)

// Hooks are the commands that a node runs.
type Hooks struct {
	RoleChange []string // It lists a program and its arguments, or is empty for none.
	Timeout    time.Duration
}

type hooksTable struct {
	RoleChange command `toml:"role_change"`
	Timeout    value   `toml:"timeout"`
}

// A command is a list of words. Any other value gives a list that is refused.
type command []string

func (c *command) UnmarshalTOML(v any) error {
	words, ok := v.([]any)
	if !ok {
		*c = command{""}
	}
	for _, w := range words {
		word, ok := w.(string)
		if !ok {
			*c = command{""}
			break
		}
		*c = append(*c, word)
	}
	return nil
}

func (t hooksTable) check(k *checker) Hooks {
	h := Hooks{RoleChange: t.RoleChange, Timeout: k.duration("hooks.timeout", t.Timeout, 5*time.Second)}
	if h.Timeout <= 0 {
		k.fail("hooks.timeout", `%v leaves a hook no time: use a duration such as "5s"`, h.Timeout)
	}
	switch {
	case len(h.RoleChange) == 0:
	case h.RoleChange[0] == "":
		k.fail("hooks.role_change", `not a command: list the program and its arguments, such as ["/usr/local/bin/on-role", "eth0"]`)
	case strings.Contains(h.RoleChange[0], "/"):
		h.RoleChange[0] = k.path(h.RoleChange[0])
	}
	return h
}
