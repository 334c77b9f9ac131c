package upstream

import (
	"encoding/json"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
)

// answerTrace answers `understudy trace`. A sighting with no steps means that the
// log has nothing.
func answerTrace(log *trace.Log) func(mono.Time, []byte) []byte {
	return func(now mono.Time, question []byte) []byte {
		var q report.Query
		if json.Unmarshal(question, &q) != nil {
			return nil
		}
		found := append(log.Find(q, now, time.Now()), report.Sighting{Stream: q.Stream, Seq: q.Seq})
		answer, _ := json.Marshal(found[0]) // Its fields all encode.
		return answer
	}
}
