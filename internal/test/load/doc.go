// Package load tests and measures the data path under many streams and heavy traffic.
// It joins the real sender, relay and receiver by a model of busy hosts, in virtual time,
// so its counts and latencies are the same on any machine. The simulator checks far more
// in each turn, and so cannot run at this size.
package load
