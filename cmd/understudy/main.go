// Command understudy runs, drives and inspects a fault-tolerant message gateway.
// Try "understudy demo".
package main

import (
	"os"

	"github.com/understudy-ha/understudy/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
