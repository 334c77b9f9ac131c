package flags

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/keyring"
)

// A Service is a command that runs until it is stopped.
type Service struct {
	// Check reads the keys and certificates that Run needs.
	Check func(*config.Config) error
	Run   func(context.Context, *config.Config, zerolog.Logger) error
}

// AsService makes cmd run s. Neither SIGHUP nor the fate of its log can stop it.
func AsService(cmd *cobra.Command, s Service) *cobra.Command {
	level := AddLogLevel(cmd, zerolog.InfoLevel)
	check := cmd.Flags().Bool("check", false, "only read the configuration, keys and certificates, and fail if they cannot be used")
	return WithConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		if *check {
			return s.Check(cfg)
		}
		// They are caught and not ignored, because a hook would inherit that.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
		queue := newLogQueue(logOutput())
		defer queue.flush()
		return s.Run(ctx, cfg, level.loggerTo(queue))
	})
}

// CheckDataKey is the Check of a service that reads no other file.
func CheckDataKey(cfg *config.Config) error {
	_, err := keyring.Load("keys.data", cfg.Keys.Data)
	return err
}

// CheckTerminalKey reads the key that a terminal uses: an issued one, or else the data key.
func CheckTerminalKey(cfg *config.Config) error {
	_, err := keyring.LoadTerminal(cfg.Keys.Terminal)
	if errors.Is(err, fs.ErrNotExist) {
		return CheckDataKey(cfg)
	}
	return err
}
