package settings

// Lookup returns a key's live version or its tombstone.
func (s *Store) Lookup(key string) (Item, bool) {
	if slot := s.table.slots[key]; slot != nil && slot.isLive() {
		return slot.item(), true
	}
	return Item{}, false
}

func (s *slot) item() Item {
	if s.live.Deleted {
		return Item{s.live, Deleted}
	}
	return Item{s.live, Live}
}

// A Mark is where a listing goes on. Zero is both its start and its end.
type Mark uint32

// pageEnd is the bucket after the last, which stands for the staged versions.
const pageEnd = buckets + 1

// Page returns up to limit items of the listing, in no useful order, at a cost
// that does not grow with the store. A key that is there throughout a listing
// comes exactly once, apart from its staged versions.
func (s *Store) Page(from Mark, limit int) (items []Item, next Mark) {
	at := cursor{bucket: int(from % pageEnd), index: int(from / pageEnd)}
	for at.bucket < pageEnd && len(items) < limit {
		switch i := at.index; {
		case at.bucket < buckets && i < len(s.table.buckets[at.bucket]):
			if slot := s.table.buckets[at.bucket][i]; slot.isLive() {
				items = append(items, slot.item())
			}
		case at.bucket == buckets && i < len(s.adopted):
			items = append(items, Item{s.adopted[i].Version, Staged})
		case at.bucket == buckets && i-len(s.adopted) < len(s.staged):
			items = append(items, Item{s.staged[i-len(s.adopted)].Version, Staged})
		default:
			at = cursor{bucket: at.bucket + 1}
			continue
		}
		at.index++
	}
	if at.bucket == pageEnd {
		return items, 0
	}
	return items, Mark(at.index*pageEnd + at.bucket)
}
