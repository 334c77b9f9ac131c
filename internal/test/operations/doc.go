// Package operations tests the real binary as an operator meets it: under systemd's
// protocol, over HTTP, in a browser, and through doctor, tap, trace and the hook.
package operations
