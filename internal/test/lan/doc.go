// Package lan builds Ethernet LANs out of Linux network namespaces, runs real
// processes on their hosts and breaks things between them. It needs no root,
// and no packet leaves the namespaces.
//
// A test package first moves itself into a private namespace:
//
//	func TestMain(m *testing.M) { lan.Main(m) }
//
// A test that multicasts on lo then calls [Require]. One that needs hosts
// calls [New]:
//
//	l := lan.New(t)
//	a, b := l.Host("a"), l.Host("b")
//	server := a.Start("server", "--listen", a.Addr.String())
//	b.Lose(0.1)
//	server.Kill()
//
// Whatever cannot be set up fails the test, and all is removed when it ends.
package lan

// T is the part of [testing.TB] that this package uses, so that a program such
// as the benchmark can stand in for a test.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Skipf(format string, args ...any)
	TempDir() string
}
