// Package container has the queue and the map that the state machines are built
// from. Neither allocates once it has grown, and neither has an order that chance decides.
package container
