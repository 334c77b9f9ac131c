package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/cli/doctor"
	"github.com/understudy-ha/understudy/internal/cli/flags"
)

func doctorCommand() *cobra.Command {
	cmd := flags.WithConfig(&cobra.Command{
		Use:   "doctor",
		Short: "Check this host and its paths to the cluster",
		Long: "Check the file, the keys, the interface and the kernel's settings, and that each\n" +
			"group (or port) passes both ways between this host and each member. It is safe under load,\n" +
			"and needs only one of the keys. It exits 1 on a fault; a warning is not one.\n" +
			"With a terminal's key it checks the paths to the nodes, that their unicast arrives,\n" +
			"and that the key is not revoked.",
	}, nil)
	asJSON := cmd.Flags().Bool("json", false, "print each finding as a line of JSON")
	wait := cmd.Flags().Duration("querier-wait", 1500*time.Millisecond, "how long to wait for an IGMP query")
	useKey := addKeyFlag(cmd)
	// A file that does not load is a finding like any other.
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		ctx, faults := cmd.Context(), 0
		doctor.Run(ctx, doctor.Options{File: cmd.Flag("config").Value.String(), UseKey: useKey, QuerierWait: *wait, Found: func(f doctor.Finding) {
			if ctx.Err() != nil { // A check that was cut short has found nothing.
				return
			}
			if f.Level == doctor.Fault {
				faults++
			}
			if *asJSON {
				err = json.NewEncoder(os.Stdout).Encode(f)
			} else {
				printFinding(f)
			}
		}})
		switch {
		case faults > 0:
			return fmt.Errorf("faults found: %d", faults)
		case err != nil:
			return err
		}
		return ctx.Err()
	}
	return cmd
}

func printFinding(f doctor.Finding) {
	const format = "%-8s %-12s %s\n"
	fmt.Printf(format, f.Level, f.Check, printable(f.Text))
	if f.Cure != "" {
		fmt.Printf(format, "", "", "cure: "+f.Cure)
	}
}
