package envelope

import (
	"bytes"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/wire"
)

func TestTheDocumentedForm(t *testing.T) {
	const want = "\x00http1 POST /charges?a=1\nAccept: a\nAccept: b\nContent-Type: text/plain\n\none\n\ntwo"
	sent := http.Header{"Content-Type": {"text/plain"}, "Accept": {"a", "b"}}
	got, err := AppendContent(AppendHead(nil, "POST /charges?a=1", sent), strings.NewReader("one\n\ntwo"), -1)
	if err != nil || string(got) != want {
		t.Fatalf("got %q, %v", got, err)
	}
	h := http.Header{}
	line, content, err := Open(got, h)
	if err != nil || line != "POST /charges?a=1" || string(content) != "one\n\ntwo" || !reflect.DeepEqual(h, sent) {
		t.Errorf("opened as %q, %v, %q, %v", line, h, content, err)
	}
}

func TestTheLimitCountsTheHead(t *testing.T) {
	head := AppendHead(nil, "200", nil)
	for over, want := range []error{nil, ErrTooLarge} {
		content := make([]byte, wire.MaxBody-len(head)+over)
		for _, length := range []int64{-1, int64(len(content))} {
			if _, err := AppendContent(head, bytes.NewReader(content), length); !errors.Is(err, want) {
				t.Errorf("%d over, with length %d: %v", over, length, err)
			}
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte("\x00http1 GET /\naccept:  x\n\nbody"))
	f.Add([]byte("\x00http1 \n\n"))
	f.Add([]byte("\x00http1 GET /\nAccept: a\rHost: b\n\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		h, again := http.Header{}, http.Header{}
		line, content, err := Open(body, h)
		if err != nil || len(body) > wire.MaxHead/2 {
			return
		}
		if strings.Contains(h.Get("Accept"), "\r") {
			t.Errorf("a header holds a line end: %q", h)
		}
		line2, content2, err := Open(append(AppendHead(nil, line, h), content...), again)
		if err != nil || line2 != line || !bytes.Equal(content2, content) || !reflect.DeepEqual(h, again) {
			t.Errorf("%q, %v, %q came back as %q, %v, %q, %v", line, h, content, line2, again, content2, err)
		}
	})
}
