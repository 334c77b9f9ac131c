package mcast

// MaxWatched bounds the ids of the sockets that a [Poller] watches.
const MaxWatched = 8

// Ready has one bit for each id of a socket with datagrams to read.
type Ready uint8

// Has reports whether the socket with the given id is ready.
func (r Ready) Has(id int) bool { return r&(1<<id) != 0 }
