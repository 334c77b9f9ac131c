// Package clients tests the C library and the Python package as their users get them: from
// the development .deb and the wheel, against real clusters. It runs clients/c/tests and
// clients/python/tests, and the examples in both languages.
package clients
