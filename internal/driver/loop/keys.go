package loop

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// loadKeys reads the keys for the audiences that the party sends to.
func (l *Loop) loadKeys() (keys seal.Keys, err error) {
	if l.opts.Terminal != nil {
		return l.loadTerminalKeys()
	}
	files := l.opts.Config.Keys
	if slices.Contains(l.opts.Send, wire.Control) {
		keys.Control, err = l.keyFiles.Load("keys.control", files.Control)
	}
	if err == nil && slices.Max(l.opts.Send) > wire.Control {
		keys.Data, err = l.keyFiles.Load("keys.data", files.Data)
	}
	if err == nil && keys.Data.Shares(keys.Control) {
		err = fmt.Errorf("keys.control: %s holds the same key as %s, so whoever has the data key could command the cluster: "+
			"copy both files again, or rotate the control key alone", files.Control, files.Data)
	}
	return keys, err
}

// loadTerminalKeys prefers an issued key, and derives one from the data key if there is none.
func (l *Loop) loadTerminalKeys() (keys seal.Keys, err error) {
	files, was := l.opts.Config.Keys, l.Env.Terminal
	running := was != wire.Terminal{}
	if !running || was.Issued() {
		keys.Terminal, err = l.keyFiles.LoadTerminal(files.Terminal)
		switch {
		case err == nil && running && keys.Terminal.Terminal != was:
			return keys, fmt.Errorf("keys.terminal: %s now holds a key for another name, or one issued after a revocation: restart this program to use it", files.Terminal)
		case err == nil:
			_, err = l.opts.Terminal(keys.Terminal.Name)
			return keys, err
		case running || !errors.Is(err, fs.ErrNotExist):
			return keys, err
		}
	}
	missing := err
	keys.Data, err = l.keyFiles.Load("keys.data", files.Data)
	if !running && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		err = errors.Join(missing, fmt.Errorf("the data key would do too, but: %w", err))
	}
	if err == nil && !running {
		was.Name, err = l.opts.Terminal("")
	}
	keys.Terminal = keys.Data.Send.Issue(was)
	return keys, err
}

func (l *Loop) checkKeys() {
	keys, err := l.loadKeys()
	if err != nil {
		if err.Error() != l.keysErr {
			l.keysErr = err.Error()
			l.opts.Logger.Error().Err(err).Msg("keeping the keys in use")
		}
		return
	}
	l.keysErr = ""
	if !keys.Equal(l.keys) {
		l.keys = keys
		l.newKeys.Store(&keys)
		l.Kick()
	}
}
