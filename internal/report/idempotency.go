package report

// IdempotencyKeys describes the table of idempotency keys: the node's own if it has
// a connector, and otherwise the upstream's.
type IdempotencyKeys struct {
	Attempts int `json:"attempts"`
	Bytes    int `json:"bytes"`
	// Horizon is the age, in seconds, up to which the table has every key.
	Horizon float64 `json:"horizon_seconds"`
	// Short means that the table is full, so the horizon is less than the promised day.
	Short bool `json:"short"`
	// Error says why the node can no longer write its keys to disk.
	Error string `json:"error,omitempty"`
}
