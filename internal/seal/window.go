package seal

// A window remembers which of a sender's recent counters have been seen.
type window struct {
	top  uint64
	bits [32]uint64 // The words form a ring, and each covers 64 counters.
}

func (w *window) admit(counter uint64) bool {
	const words = uint64(len(w.bits))
	word, top := counter/64, w.top/64
	if word+words <= top {
		return false
	}
	if counter > w.top {
		for i := range min(word-top, words) {
			w.bits[(top+1+i)%words] = 0
		}
		w.top = counter
	}
	bits, bit := &w.bits[word%words], uint64(1)<<(counter%64)
	fresh := *bits&bit == 0
	*bits |= bit
	return fresh
}
