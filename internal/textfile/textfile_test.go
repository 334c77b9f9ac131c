package textfile

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestTextIsReadRightOrRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "text")
	texts := []string{"abc", "buy 100\nsell 40\n", "é = 1\r\n", "купить\n", "上海\n東京\n", "8=FIX.4.4\x019=5\x01", strings.Repeat("ab😀\n", 20_000)}
	for _, c := range []struct {
		encoding encoding.Encoding
		refusal  string
	}{
		{unicode.UTF8, ""},
		{unicode.UTF8BOM, ""},
		{unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), ""},
		{unicode.UTF16(unicode.BigEndian, unicode.UseBOM), ""},
		{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "UTF-16"},
		{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "UTF-16"},
		{utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), "UTF-32"},
		{utf32.UTF32(utf32.BigEndian, utf32.UseBOM), "UTF-32"},
		{utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), "UTF-32"},
	} {
		for _, text := range texts {
			saved, err := c.encoding.NewEncoder().Bytes([]byte(text))
			if err == nil {
				err = os.WriteFile(path, saved, 0o600)
			}
			if err != nil {
				t.Fatal(err)
			}
			got, err := Read(path)
			if c.refusal == "" && (err != nil || string(got) != text) || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
				t.Errorf("%.20q in %v: got %.20q, %v", text, c.encoding, got, err)
			}
		}
	}
}

func TestBinaryInputIsNotTakenForWideText(t *testing.T) {
	inputs := []string{"", "\x00", "order\x00one\norder\x00two\n", "\x00\x00\x00\x07\n", "\uFEFFa\x00b\x00\n\x00"}
	random := rand.NewChaCha8([32]byte{})
	for range 100 {
		noise := make([]byte, 4096)
		_, _ = random.Read(noise) // It never fails.
		inputs = append(inputs, string(noise))
	}
	for _, input := range inputs {
		if err := CheckEncoding([]byte(input)); err != nil {
			t.Errorf("%.40q: %v", input, err)
		}
	}
}

func TestAFileThatNeverEndsIsRefused(t *testing.T) {
	if _, err := Read("/dev/zero"); err == nil || !strings.Contains(err.Error(), "longer than 4 MiB") {
		t.Errorf("got %v", err)
	}
}
