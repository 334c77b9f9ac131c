package sim

import (
	"testing"
	"time"
)

// checkLogTime has the lone node apply a request, and compares the time that it had with its host's.
func (w *world) checkLogTime() {
	n := w.quorum[0]
	w.await(time.Second, w.noPrimary)
	w.terminals[0].users[0].want(1)
	w.pass(time.Second)
	if off := n.service.Now.Sub(n.wall()); off.Abs() > 2*time.Second {
		w.fail("the log's time is %v from the host's", off)
	}
}

func (n *quorumNode) stopAndStart() {
	n.stopping = true
	n.kill(false)
	n.start()
}

func TestAClockThatWasSlowForOneRunDoesNotPutTheLogAhead(t *testing.T) {
	sceneWith(t, inService, 1, func(w *world) {
		w.checkLogTime()
		n := w.quorum[0]
		n.skew -= 48 * time.Hour
		n.stopAndStart()
		w.await(time.Second, w.noPrimary)
		w.pass(time.Second)
		n.skew += 48 * time.Hour
		n.stopAndStart()
		w.checkLogTime()
	})
}

func TestASlowStartDoesNotPutTheLogBehind(t *testing.T) {
	sceneWith(t, inService, 1, func(w *world) {
		n := w.quorum[0]
		n.stopAndStart()
		n.pause()
		w.pass(10 * time.Second)
		n.resume()
		w.checkLogTime()
	})
}
