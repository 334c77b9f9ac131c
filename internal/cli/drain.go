package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/admin"
)

func drainCommand() *cobra.Command {
	return withNodeOrder(&cobra.Command{
		Use:   "drain NAME",
		Short: "Keep a node from being primary",
	}, "drained", drain(true))
}

func undrainCommand() *cobra.Command {
	return withNodeOrder(&cobra.Command{
		Use:   "undrain NAME",
		Short: "Let a drained node be primary again",
	}, "no longer drained", drain(false))
}

func drain(drained bool) func(*admin.Client, context.Context, string) error {
	return func(client *admin.Client, ctx context.Context, name string) error {
		return client.Drain(ctx, name, drained)
	}
}
