package main

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

type sale struct {
	Number int `json:"sale"`
	Cents  int `json:"cents"`
}

type receipt struct {
	sale
	Charge int `json:"charge"`
}

// A processor is a payment server. The gateway may send it a request more than
// once, always with the same Idempotency-Key, and it charges only for the first.
// A real one keeps its keys in the same transaction as its charges.
type processor struct {
	mu      sync.Mutex
	keys    map[string]*receipt // A receipt is nil while the first request is under way.
	charges []receipt
}

func (p *processor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var s sale
	key := r.Header.Get("Idempotency-Key")
	if err := json.NewDecoder(r.Body).Decode(&s); err != nil || key == "" {
		http.Error(w, "send a sale and an Idempotency-Key", http.StatusBadRequest)
		return
	}
	done, seen := p.claim(key)
	switch {
	case !seen:
		done = p.charge(key, s)
	case done == nil:
		http.Error(w, "the first request with this key is still under way", http.StatusConflict)
		return
	case done.sale != s:
		http.Error(w, "this key was used for another sale", http.StatusUnprocessableEntity)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(done) // If this is lost, the request comes again.
}

func (p *processor) claim(key string) (done *receipt, seen bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	done, seen = p.keys[key]
	if !seen {
		p.keys[key] = nil
	}
	return done, seen
}

func (p *processor) charge(key string, s sale) *receipt {
	time.Sleep(5 * time.Millisecond) // The card's issuer is asked.
	p.mu.Lock()
	defer p.mu.Unlock()
	done := receipt{s, len(p.charges) + 1}
	p.charges, p.keys[key] = append(p.charges, done), &done
	return &done
}
