package cli

import (
	"fmt"
	"io"
	"sync"
)

const eraseLine = "\r\x1b[K"

// A progressLine is a terminal's last line, redrawn in place. What is written to
// it replaces the line and stays.
type progressLine struct {
	mu    sync.Mutex
	out   io.Writer
	shown bool
	amid  bool // A write has stopped in the middle of a line.
}

func (l *progressLine) show(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.amid {
		fmt.Fprint(l.out, eraseLine, text)
		l.shown = text != ""
	}
}

func (l *progressLine) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shown {
		fmt.Fprint(l.out, eraseLine)
	}
	l.shown, l.amid = false, len(p) > 0 && p[len(p)-1] != '\n'
	return l.out.Write(p)
}
