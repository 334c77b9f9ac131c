package container

// A FIFO is a queue that stops allocating once it has reached its size.
// The zero value is empty.
type FIFO[T any] struct {
	items      []T // The length is zero or a power of two.
	head, size int
}

// Len returns the number of values queued.
func (q *FIFO[T]) Len() int { return q.size }

// At returns the i-th oldest value.
func (q *FIFO[T]) At(i int) *T { return &q.items[(q.head+i)&(len(q.items)-1)] }

// Push adds v at the back.
func (q *FIFO[T]) Push(v T) {
	if q.size == len(q.items) {
		q.grow()
	}
	q.size++
	*q.At(q.size - 1) = v
}

// PushFront adds v as the oldest value.
func (q *FIFO[T]) PushFront(v T) {
	if q.size == len(q.items) {
		q.grow()
	}
	q.head, q.size = (q.head-1)&(len(q.items)-1), q.size+1
	*q.At(0) = v
}

func (q *FIFO[T]) grow() {
	grown := make([]T, max(2*q.size, 2))
	copy(grown[copy(grown, q.items[q.head:]):], q.items[:q.head])
	q.items, q.head = grown, 0
}

// Pop removes the oldest value.
func (q *FIFO[T]) Pop() T {
	var v T
	v, *q.At(0) = *q.At(0), v
	q.head, q.size = (q.head+1)&(len(q.items)-1), q.size-1
	return v
}
