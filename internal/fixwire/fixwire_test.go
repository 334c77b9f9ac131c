package fixwire

import (
	"bytes"
	"testing"
	"time"
)

func FuzzCut(f *testing.F) {
	f.Add(NewFramer("FIX.4.4", "V", "G").Append(nil, Report, 7, time.Unix(0, 0), []byte("354=4\x01355=\x0111=\x0111=a\x01")))
	f.Add([]byte("8=FIX.4.4\x019=99999999999\x01"))
	f.Add([]byte("11=a\x0134=2\x01"))
	f.Fuzz(func(t *testing.T, b []byte) {
		var m Message
		ours := NewFramer("FIX.4.4", "G", "V")
		// The bytes are tried as the fields of a sound frame too, which gets them past the checksum.
		for _, frame := range [][]byte{b, NewFramer("FIX.4.4", "V", "G").Append(nil, Report, 7, time.Unix(0, 0), b)} {
			size, err := ours.Cut(frame, &m)
			if size == 0 {
				continue
			}
			if err != nil || !bytes.Equal(m.Raw, frame[:size]) || m.Number == 0 {
				t.Fatalf("%d bytes gave %+v, %v", size, m, err)
			}
			for _, n := range []int{size / 3, size / 2, size - 1} {
				if early, err := ours.Cut(frame[:n], &m); early != 0 || err != nil {
					t.Fatalf("the first %d of %d bytes gave %d, %v", n, size, early, err)
				}
			}
		}
		if line := AppendEscaped(nil, b); bytes.ContainsAny(line, "\n\r\t") || !bytes.Equal(Unescape(line), b) {
			t.Fatalf("%q does not survive a line", b)
		}
	})
}
