package proxy

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/textfile"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/terminal"
)

// keyOf returns the caller's key. Without one, a caller that repeats a request
// after an unknown outcome would run it twice, so only reads may lack it.
func keyOf(r *http.Request) (string, *problem) {
	keys := r.Header["Idempotency-Key"]
	read := (r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions) && r.ContentLength == 0
	switch {
	case len(keys) == 0 && read:
		return "", nil
	case len(keys) == 0:
		return "", notSent(http.StatusBadRequest, "this request needs an Idempotency-Key header: name the operation with it, and send the same one in every retry")
	case len(keys) > 1 || keys[0] == "" || len(keys[0]) > terminal.MaxKey || !textfile.Printable(keys[0]):
		return "", notSent(http.StatusBadRequest, fmt.Sprintf("give one Idempotency-Key, of 1 to %d printable ASCII characters", terminal.MaxKey))
	}
	return keys[0], nil
}

// read turns an HTTP request into the gateway's. An HTTP server's connector takes
// one envelope; any other handler takes the content as the body, and the head beside it.
// The request is built in the buffer, if it fits.
func (h *handler) read(r *http.Request, key string, buffer []byte) (terminal.Request, *problem) {
	envelope.KeepEndToEnd(r.Header)
	envelope.KeepEscapes(r.URL)
	line := r.Method + " " + r.URL.RequestURI()
	head := envelope.AppendHead(buffer[:0], line, r.Header)
	q := terminal.Request{Key: key, Once: key != ""}
	before := head // The content is appended to this.
	if !h.enveloping {
		q.Head, before = head, nil
	}
	var err error
	q.Body, err = envelope.AppendContent(before, r.Body, r.ContentLength)
	switch {
	case errors.Is(err, envelope.ErrTooLarge), len(head) > wire.MaxHead:
		return q, notSent(http.StatusRequestEntityTooLarge, "the request is too large: "+envelope.ErrTooLarge.Error())
	case err != nil:
		return q, notSent(http.StatusBadRequest, "the request's content was cut off, or came too slowly")
	case len(r.Trailer) > 0:
		name := slices.Min(slices.Collect(maps.Keys(r.Trailer)))
		return q, notSent(http.StatusBadRequest, fmt.Sprintf("the trailer %s cannot be passed on: send it as a header", name))
	}
	if q.Once {
		q.Fingerprint = fingerprint(line, r.Header, q.Body[len(before):])
	}
	return q, nil
}

// fingerprint stands for what a request asks, and of whom. It covers every header
// that is not known to differ between attempts, so credentials count under any name.
func fingerprint(line string, header http.Header, content []byte) uint64 {
	var digest xxhash.Digest
	digest.Reset()
	_, _ = digest.Write(envelope.AppendHeadWithout(make([]byte, 0, 512), line, header, perAttempt))
	_, _ = digest.Write(content)
	return digest.Sum64()
}

var (
	attemptHeaders = []string{
		"B3", "Baggage", "Elastic-Apm-Traceparent", "Newrelic", "Sentry-Trace", "Traceparent", "Tracestate", "Uber-Trace-Id",
		"X-Amzn-Trace-Id", "X-Cloud-Trace-Context", "X-Trace-Id",
		"Correlation-Id", "Request-Id", "X-Client-Request-Id", "X-Correlation-Id", "X-Ms-Client-Request-Id", "X-Request-Id", "Postman-Token",
		"Date", "X-Amz-Date", "X-Ms-Date", "X-Request-Start",
		"Priority", "User-Agent", "X-Retry-Count", "X-Envoy-Attempt-Count", "X-Envoy-Expected-Rq-Timeout-Ms",
		"Forwarded", "Via", "X-Forwarded-For", "X-Real-Ip",
	}
	attemptPrefixes = []string{"Amz-Sdk-", "X-B3-", "X-Datadog-", "X-Stainless-", "X-Stripe-Client-"}
)

// perAttempt reports whether a header tells of one attempt, and not of the request.
func perAttempt(name string) bool {
	return slices.Contains(attemptHeaders, name) ||
		slices.ContainsFunc(attemptPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
