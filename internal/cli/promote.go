package cli

import (
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/admin"
)

func promoteCommand() *cobra.Command {
	return withNodeOrder(&cobra.Command{
		Use:   "promote NAME",
		Short: "Make a pair's node primary when no arbiter is alive",
	}, "primary", (*admin.Client).Promote)
}
