package admin

import (
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

var shareTexts = map[string]string{
	wire.LimitStreams.String():      "the streams (limits.streams), and can open no more",
	wire.LimitNames.String():        "the names (limits.streams): see `names list`",
	wire.LimitRequestBytes.String(): "the memory for requests (limits.queue_bytes), and waits for the upstream",
	wire.LimitAnswerBytes.String():  "the memory for answers (limits.queue_bytes), and waits until it reads them",
	wire.LimitBacklog.String():      "the backlog (quorum.backlog_bytes), and its new requests wait",
	wire.LimitDeadLetters.String():  "the dead letters, and waits at its next failure: use `dead-letters retry` or `discard`",
}

func judgeShares(c *report.Cluster, primary *report.Member) {
	for _, s := range primary.AtShare {
		addProblem(c, "terminal %s is at its share of %s", s.Terminal, shareTexts[s.Limit])
	}
}
