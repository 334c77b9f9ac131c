package wire

// limits are what an outbox knows of paths that pass only small datagrams.
type limits struct {
	// OnLoss, if set, is told of each route on which frames went missing, in either direction.
	OnLoss func(Route)

	sizes map[Route]int // It is empty while every path carries full datagrams.
}

// Datagram returns the size that the outbox was given.
func (o *Outbox) Datagram() int { return o.size + Overhead }

// Limit keeps later datagrams on a route within a size. With Everyone, it applies to
// the whole audience. Zero lifts the limit.
func (o *Outbox) Limit(route Route, datagram int) {
	if datagram == 0 || datagram >= o.Datagram() {
		delete(o.sizes, route)
		return
	}
	if o.sizes == nil {
		o.sizes = map[Route]int{}
	}
	o.sizes[route] = datagram - Overhead
}

// RoomFor is like Room, and heeds the route's limit.
func (o *Outbox) RoomFor(route Route) int { return o.sizeFor(route) - recordHeader }

func (o *Outbox) sizeFor(route Route) int {
	if len(o.sizes) == 0 {
		return o.size
	}
	return o.limitedSize(route)
}

func (o *Outbox) limitedSize(route Route) int {
	size := o.size
	for _, r := range [...]Route{route, {Audience: route.Audience}} {
		if limit, ok := o.sizes[r]; ok {
			size = min(size, limit)
		}
	}
	return size
}

// NoteLoss reports that frames went missing on a route, which their size may explain.
func (o *Outbox) NoteLoss(route Route) {
	if o.OnLoss != nil {
		o.OnLoss(route)
	}
}

// AddFilled puts a record in a datagram of its own, and fills that out with padding.
// It heeds no limit but the outbox's own size.
func (o *Outbox) AddFilled(route Route, kind Kind, body []byte, datagram int) {
	p := o.newPacket(route, min(datagram-Overhead, o.size))
	used := len(AppendRecord(p.Records, kind, body))
	p.Records = p.Records[:p.Size]
	clear(p.Records[used:])
}
