// Package layout has the tests of which package may import which.
package layout
