//go:build !linux

package transport

import "github.com/understudy-ha/understudy/mcast"

// mindCarrier has nothing to add where the kernel keeps its neighbours through a loss of carrier.
func mindCarrier(s *mcast.Socket, _ Link, _ bool) (Socket, error) { return s, nil }
