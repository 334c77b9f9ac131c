package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/wire"
)

// documented returns the test vectors in docs/protocol.md, by their names.
func documented(t *testing.T) map[string][]byte {
	_, section, _ := strings.Cut(string(must(os.ReadFile("../../docs/protocol.md"))), "### Test vectors")
	section, _, _ = strings.Cut(section, "\n## ")
	vectors := map[string][]byte{}
	for _, m := range regexp.MustCompile(`(?m)^([a-z ]+?) += ((?:[0-9a-f]+\s+)+)$`).FindAllStringSubmatch(strings.ReplaceAll(section, "\n", " \n"), -1) {
		vectors[m[1]] = must(hex.DecodeString(strings.Join(strings.Fields(m[2]), "")))
	}
	if len(vectors) == 0 {
		t.Fatal("the vectors were not found")
	}
	return vectors
}

// Each vector is made twice: by the page's formulas with the standard library, and
// by this package.
func TestTheDocumentedVectors(t *testing.T) {
	v := documented(t)
	check := func(name string, byFormula, byPackage []byte) []byte {
		t.Helper()
		if !bytes.Equal(byFormula, v[name]) || !bytes.Equal(byPackage, v[name]) {
			t.Errorf("%s\n the page has     %x\n its formula gives %x\n the package gives %x", name, v[name], byFormula, byPackage)
		}
		return byFormula
	}
	derive := func(key, salt []byte, info string) []byte { return must(hkdf.Key(sha256.New, key, salt, info, 32)) }
	hash := func(parts ...[]byte) []byte {
		sum := sha256.Sum256(slices.Concat(parts...))
		return sum[:]
	}
	sealWith := func(key, salt []byte, label string, header, records []byte) []byte {
		gcm := must(cipher.NewGCM(must(aes.NewCipher(derive(key, salt, label+"\x00\x00\x00\x00\x00\x00\x00\x00")))))
		return gcm.Seal(slices.Clone(header), append(make([]byte, 11), 1), records, header)
	}
	bytesOf := func(n uint64, size int) []byte { return wire.Challenge(n).AppendTo(nil)[8-size:] }

	dataKey, deskSalt, nodeSalt := Key(v["data key"]), wire.Salt(v["terminal salt"]), wire.Salt(v["node salt"])
	desk, named := wire.NewTerminal("desk-7", 1), []byte("\x01\x06desk-7")
	issued := Keys{Terminal: dataKey.Issue(desk)}
	stream := desk.Stream(wire.StreamID{})
	id := check("key id", derive(dataKey[:], nil, "understudy 1 key id")[:4], bytesOf(uint64(dataKey.ID()), 4))
	key := check("terminal key", derive(dataKey[:], nil, "understudy 2 terminal key"+string(named)), issued.Terminal.Key[:])
	check("mark", hash([]byte("understudy 2 stream desk-7"))[:6], stream[10:])
	address := hash(deskSalt[:], named)[:8]
	address[7] |= 1
	check("address", address, bytesOf(uint64(issued.Self(deskSalt).Address()), 8))

	header := func(kind byte, salt wire.Salt, to []byte) []byte {
		return slices.Concat([]byte{2, kind, 0, 0, 0, 7}, id, salt[:], bytesOf(1, 7), to)
	}
	ping, beacon := []byte{28, 0, 1, 0}, []byte{8, 0, 3, 0x80, 2, 1}
	out := wire.NewOutbox(1472)
	out.AddPacket(wire.Route{Audience: wire.Requests}, wire.Delivery{}, ping)
	check("request", sealWith(key, deskSalt[:], "understudy 2 request", append(header(0x11, deskSalt, make([]byte, 8)), named...), ping),
		NewSealer(7, deskSalt, issued).Seal(out)[0].Data)
	out.AddPacket(wire.Route{Audience: wire.Responses, To: issued.Self(deskSalt).Address()},
		wire.Delivery{Role: wire.ToTerminal, Terminal: desk, Key: dataKey.ID()}, beacon)
	check("response", sealWith(key, nodeSalt[:], "understudy 2 response", header(0x23, nodeSalt, address), beacon),
		NewSealer(7, nodeSalt, Keys{Data: Keyring{Send: dataKey}}).Seal(out)[0].Data)
}
