package share

import "github.com/understudy-ha/understudy/config"

// UpstreamStreams chooses the limit of streams that an upstream is wired with.
//
// A quorum's leader shares the streams out itself. Behind it, a dead letter's retry needs
// one stream more, since all the others may be waiting for the room that it takes in the backlog.
func UpstreamStreams(cfg *config.Config) *Limit {
	if cfg.IsQuorum() {
		return &Limit{Max: cfg.Limits.Streams + 1}
	}
	return Count(cfg.Limits.Streams)
}
