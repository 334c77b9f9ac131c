package fix

import (
	"bytes"
	"fmt"
	"testing"
	"time"
)

func TestScan(t *testing.T) {
	for message, want := range map[string]string{
		"35=D|11=a=b|55=":                 "35:D 11:a=b 55: ",
		"35=D\x0158=a|b\x01":              "35:D 58:a|b ",
		"354=5|355=a|1=b|11=c":            "354:5 355:a|1=b 11:c ",
		"35=D|011=a":                      "35:D malformed",
		"35=D||11=a":                      "35:D malformed",
		"354=9|355=short":                 "354:9 malformed",
		"354=-1|355=x":                    "malformed",
		"99999999999999999999999999=wide": "malformed",
	} {
		s, got := Scan([]byte(message)), ""
		for s.Next() {
			got += fmt.Sprintf("%d:%s ", s.Tag, s.Value)
		}
		if s.Err() != nil {
			got += "malformed"
		}
		if got != want {
			t.Errorf("%q reads as %q, want %q", message, got, want)
		}
	}
}

func TestBuildingAndReadingAllocateNothing(t *testing.T) {
	message, at := make([]byte, 0, 256), time.Date(2030, 1, 2, 3, 4, 5, 6e6, time.UTC)
	allocations := testing.AllocsPerRun(100, func() {
		message = AppendTime(AppendInt(Append(message[:0], MsgType, "D"), OrderQty, -100), TransactTime, at)
		if n, ok := Int(Get(message, OrderQty)); !ok || n != -100 || string(Get(message, TransactTime)) != "20300102-03:04:05.006" {
			t.Fatalf("%q", message)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// A value can neither add a field nor change another.
func FuzzAppend(f *testing.F) {
	f.Add([]byte("x\x0138=1000"))
	f.Add([]byte("x|38=1000"))
	f.Fuzz(func(t *testing.T, value []byte) {
		s, fields := Scan(Append(Append(nil, Text, value), OrderQty, "1")), 0
		for s.Next() {
			fields++
			if s.Tag == OrderQty && string(s.Value) != "1" {
				t.Fatalf("the quantity is %q", s.Value)
			}
		}
		if spoiled := bytes.IndexByte(value, SOH) >= 0; spoiled != (s.Err() != nil) || !spoiled && fields != 2 {
			t.Fatalf("%d fields, and %v", fields, s.Err())
		}
	})
}

// The fields that a scanner gives, put together again, are the message as far as it was read.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{"35=D|11=a=b|55=", "354=5\x01355=a\x011=b\x0111=c\x01", "95=2|11=a|96=|||", "93=0|89=", "011=a"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		s, separator := Scan(message), separatorOf(message)
		var read []byte
		for s.Next() {
			read = fmt.Appendf(read, "%d=%s%c", s.Tag, s.Value, separator)
		}
		whole := bytes.Equal(read, message) || bytes.Equal(read, append(bytes.Clone(message), separator))
		if whole != (s.Err() == nil) || !whole && !bytes.HasPrefix(message, read) || s.Next() {
			t.Fatalf("%q reads as %q, %v", message, read, s.Err())
		}
	})
}
