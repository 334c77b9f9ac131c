package main

import (
	"net/http"
	"net/http/httptest"
	"sync"
)

// These are the ways in which the server misbehaves.
const (
	conflict    = "answered 409"
	throttle    = "answered 429"
	unavailable = "answered 503"
	failLate    = "charged, then answered 503"
	hang        = "charged, then hung"
	reset       = "charged, then dropped the connection"
)

var troubles = []string{conflict, throttle, unavailable, failLate, hang, reset}

// troubleEvery is how many sales there are to each that meets trouble.
const troubleEvery = 10

// A troubled server spoils the first attempt at some of the sales.
type troubled struct {
	processor

	mu       sync.Mutex
	attempts map[string]int // It counts the attempts with each key.
	caused   map[string]int // It counts how often each trouble was caused.
}

func newServer() *troubled {
	return &troubled{processor: processor{keys: map[string]*receipt{}}, attempts: map[string]int{}, caused: map[string]int{}}
}

func (t *troubled) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	trouble := t.pick(r.Header.Get("Idempotency-Key"))
	if trouble == failLate || trouble == hang || trouble == reset {
		t.processor.ServeHTTP(httptest.NewRecorder(), r)
	}
	switch trouble {
	case conflict:
		w.WriteHeader(http.StatusConflict)
	case throttle:
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case unavailable, failLate:
		w.WriteHeader(http.StatusServiceUnavailable)
	case hang:
		<-r.Context().Done()
	case reset:
		panic(http.ErrAbortHandler)
	default:
		t.processor.ServeHTTP(w, r)
	}
}

func (t *troubled) pick(key string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.attempts[key]++
	if t.attempts[key] > 1 || len(t.attempts)%troubleEvery != 0 {
		return ""
	}
	trouble := troubles[len(t.attempts)/troubleEvery%len(troubles)]
	t.caused[trouble]++
	return trouble
}
