// Package shares has the tests, on clusters in memory, that one terminal cannot starve another.
package shares
