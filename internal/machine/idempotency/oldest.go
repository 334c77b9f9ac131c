package idempotency

// An aged is a record's place, and what it is ordered by.
type aged struct {
	at      second
	attempt uint32 // It breaks ties, so that tables with the same records evict alike.
	place   place
}

func (rec *record) aged(p place) aged { return aged{rec.at, uint32(rec.attempt), p} }

func (a aged) before(b aged) bool { return a.at < b.at || a.at == b.at && a.attempt < b.attempt }

const pageEntries = 4096

// oldestFirst is a binary heap, because merged facts come in any order. It lies in
// pages, since copying millions of entries to grow it would delay a heartbeat.
type oldestFirst struct {
	pages [][]aged
	len   int
}

func (q *oldestFirst) at(i int) *aged { return &q.pages[i/pageEntries][i%pageEntries] }

func (q *oldestFirst) oldest() aged { return *q.at(0) }

func (q *oldestFirst) push(entry aged) {
	page := q.len / pageEntries
	if page == len(q.pages) {
		q.pages = append(q.pages, nil)
	}
	q.pages[page] = append(q.pages[page], entry)
	i := q.len
	q.len++
	for i > 0 && entry.before(*q.at((i - 1) / 2)) {
		*q.at(i) = *q.at((i - 1) / 2)
		i = (i - 1) / 2
	}
	*q.at(i) = entry
}

func (q *oldestFirst) pop() aged {
	oldest, last := q.oldest(), *q.at(q.len - 1)
	q.len--
	i := 0
	for child := 1; child < q.len; child = 2*i + 1 {
		if child+1 < q.len && q.at(child+1).before(*q.at(child)) {
			child++
		}
		if !q.at(child).before(last) {
			break
		}
		*q.at(i) = *q.at(child)
		i = child
	}
	*q.at(i) = last

	page := q.len / pageEntries
	q.pages[page] = q.pages[page][:q.len%pageEntries]
	// Only the page in use is kept, so a terminal that has gone quiet gives its memory back.
	clear(q.pages[page+1:])
	q.pages = q.pages[:page+1]
	return oldest
}
