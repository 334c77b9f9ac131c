package cli

import (
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/admin"
)

func promoteCommand() *cobra.Command {
	return withNodeOrder(&cobra.Command{
		Use:   "promote NAME",
		Short: "Make a node primary when no arbiter is alive, or its file names another upstream",
	}, "primary", (*admin.Client).Promote)
}
