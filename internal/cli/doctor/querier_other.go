//go:build !linux

package doctor

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

func findQuerier(context.Context, *net.Interface) (netip.Addr, error) {
	return netip.Addr{}, errors.New("this is checked only on Linux")
}
