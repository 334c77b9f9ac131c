package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLogonFieldsFromAFile(t *testing.T) {
	const fields = "553=user\x01554=se|cret\x01"
	for text, want := range map[string]string{
		"553=user\n554=se|cret\n":           fields,
		"\ufeff553=user\r\n\r\n554=se|cret": fields,
		"se|cret\n":                         "",
		"554=se|cret\n141=Y\n":              "",
		"554=se|cret\x0134=1\n":             "",
	} {
		path := filepath.Join(t.TempDir(), "logon")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := readLogonFields(path)
		if string(got) != want || (err != nil) != (want == "") || err != nil && strings.Contains(err.Error(), "cret") {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}
