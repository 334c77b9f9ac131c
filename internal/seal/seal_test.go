package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

var (
	keys            = Keys{Data: Keyring{Send: Key{1}}, Control: Keyring{Send: Key{2}}}
	sender, opening = wire.Salt{1}, wire.Salt{2}
	toNodes         = wire.Route{Audience: wire.Confirms}
)

func sealed(s *Sealer, route wire.Route, body string) []byte {
	out := wire.NewOutbox(1472)
	out.Add(route, wire.KindFrame, []byte(body))
	return slices.Clone(s.Seal(out)[0].Data)
}

var clock mono.Time

// tick moves the tests' clock far enough to renew an opener's budget.
func tick() mono.Time {
	clock = clock.Add(budgetPeriod)
	return clock
}

func verdict(o *Opener, datagram []byte) Verdict {
	return o.Open(tick(), slices.Clone(datagram), new(wire.Datagram))
}

func expect(t *testing.T, what string, got, want Verdict) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

func TestOnlyTheGenuineDatagramOpensAndOnlyOnce(t *testing.T) {
	o := NewOpener(7, opening, keys)
	datagram := sealed(NewSealer(7, sender, keys), toNodes, "a secret")
	if bytes.Contains(datagram, []byte("secret")) {
		t.Fatal("the body is in the clear")
	}
	for bit := range 8 * len(datagram) {
		bent := slices.Clone(datagram)
		bent[bit/8] ^= 1 << (bit % 8)
		if verdict(o, bent) == Opened {
			t.Fatalf("it opens with bit %d flipped", bit)
		}
	}
	for n := range datagram {
		if verdict(o, datagram[:n]) == Opened {
			t.Fatalf("it opens cut to %d bytes", n)
		}
	}
	if o.peers.Len() != 0 {
		t.Fatal("forgeries left state behind")
	}
	expect(t, "genuine", verdict(o, datagram), Opened)
	expect(t, "again", verdict(o, datagram), Replayed)
	expect(t, "other cluster", verdict(NewOpener(8, opening, keys), datagram), OtherCluster)
	expect(t, "for another", verdict(o, sealed(NewSealer(7, sender, keys), wire.Route{Audience: wire.Responses, To: 5}, "")), ForAnother)

	impostor := NewSealer(7, wire.Salt{3}, Keys{Control: keys.Data})
	expect(t, "a command under the data key", verdict(o, sealed(impostor, wire.Route{Audience: wire.Control}, "")), UnknownKey)
}

func TestRotation(t *testing.T) {
	s, o := NewSealer(7, sender, keys), NewOpener(7, opening, keys)
	old := sealed(s, toNodes, "")
	both := Keys{Data: Keyring{Send: Key{3}, Accept: []Key{{1}}}}
	s.SetKeys(both)
	expect(t, "before it is added", verdict(o, sealed(s, toNodes, "")), UnknownKey)
	o.SetKeys(both)
	expect(t, "new key", verdict(o, sealed(s, toNodes, "")), Opened)
	expect(t, "old key", verdict(o, old), Opened)
	s.SetKeys(keys)
	expect(t, "back to the old key, with a fresh nonce", verdict(o, sealed(s, toNodes, "")), Opened)
	o.SetKeys(Keys{Data: Keyring{Send: Key{3}}})
	expect(t, "retired", verdict(o, sealed(s, toNodes, "")), UnknownKey)
}

// ciphertext returns what a fixed body becomes. Under one key and nonce it repeats.
func ciphertext(datagram []byte) string {
	return string(datagram[wire.HeaderSize : len(datagram)-wire.TagSize])
}

func TestOneKeyInBothFilesRepeatsNoKeystream(t *testing.T) {
	same := Keys{Data: keys.Data, Control: keys.Data}
	s, o := NewSealer(7, sender, same), NewOpener(7, opening, same)
	data, control := sealed(s, toNodes, "the same body"), sealed(s, wire.Route{Audience: wire.Control}, "the same body")
	if ciphertext(data) == ciphertext(control) {
		t.Error("both rings sealed with one key and nonce")
	}
	expect(t, "data", verdict(o, data), Opened)
	expect(t, "control", verdict(o, control), Opened)
}

// The derivation is written out here as docs/protocol.md gives it.
func TestEachPhaseHasTheDocumentedKey(t *testing.T) {
	s := NewSealer(7, sender, keys)
	for _, counter := range []uint64{1, 1<<23 - 1, 1 << 23, 5<<23 + 9} {
		s.dataCounter = counter - 1
		datagram := sealed(s, toNodes, "body")
		info := binary.BigEndian.AppendUint64([]byte("understudy 2 data"), counter>>23)
		key := must(hkdf.Key(sha256.New, keys.Data.Send[:], sender[:], string(info), 32))
		gcm := must(cipher.NewGCM(must(aes.NewCipher(key))))
		nonce := binary.BigEndian.AppendUint64(make([]byte, 4), counter)
		if _, err := gcm.Open(nil, nonce, datagram[wire.HeaderSize:], datagram[:wire.HeaderSize]); err != nil {
			t.Errorf("counter %d: %v", counter, err)
		}
	}
}

func TestDatagramsOvertakeEachOtherAcrossAPhase(t *testing.T) {
	s, o := NewSealer(7, sender, keys), NewOpener(7, opening, keys)
	first := sealed(s, toNodes, "")
	expect(t, "the first", verdict(o, first), Opened)
	for p := uint64(1); p <= 3; p++ {
		s.dataCounter = p<<phaseBits - 2
		before, after := sealed(s, toNodes, ""), sealed(s, toNodes, "")
		expect(t, "after", verdict(o, after), Opened)
		expect(t, "before", verdict(o, before), Opened)
		expect(t, "after again", verdict(o, after), Replayed)
		expect(t, "the first again", verdict(o, first), Replayed)
	}
	expect(t, "a receiver that starts late", verdict(NewOpener(7, opening, keys), sealed(s, toNodes, "")), Opened)
}

func TestWindowAdmitsEachCounterOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var w window
	seen, top := map[uint64]bool{}, uint64(3000)
	for range 200_000 {
		n := top - 3000 + r.Uint64N(3010)
		if r.IntN(5000) == 0 {
			n += 5000
		}
		fresh := w.admit(n)
		if fresh && seen[n] || !fresh && !seen[n] && n+1900 > top {
			t.Fatalf("counter %d with the highest at %d: admitted %v, seen %v", n, top, fresh, seen[n])
		}
		seen[n], top = seen[n] || fresh, max(top, n)
	}
}

func TestBurstsSuitSegmentationOffload(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	s, o, out := NewSealer(7, sender, keys), NewOpener(7, opening, keys), wire.NewOutbox(1472)
	for range 200 {
		var sent, got []byte
		for range r.IntN(200) {
			body := bytes.Repeat([]byte{byte(r.Uint32())}, r.IntN(out.Room()+1)>>r.IntN(2))
			out.Add(toNodes, wire.KindFrame, body)
			sent = append(append(sent, body...), '|')
		}
		for _, b := range s.Seal(out) {
			if b.Size > 1472 || len(b.Data) > maxBurstBytes || len(b.Data) > maxBurstDatagrams*b.Size {
				t.Fatalf("a burst of %d bytes in datagrams of %d", len(b.Data), b.Size)
			}
			for datagram := range slices.Chunk(b.Data, b.Size) {
				var d wire.Datagram
				expect(t, "a datagram of a burst", o.Open(tick(), datagram, &d), Opened)
				for _, body, ok := d.Records.Next(); ok; _, body, ok = d.Records.Next() {
					got = append(append(got, body...), '|')
				}
			}
		}
		if !bytes.Equal(got, sent) {
			t.Fatal("the records that came out are not those that went in")
		}
	}
}

func FuzzOpen(f *testing.F) {
	genuine := sealed(NewSealer(7, sender, keys), toNodes, "body")
	f.Add(genuine)
	f.Fuzz(func(t *testing.T, datagram []byte) {
		if opened := verdict(NewOpener(7, opening, keys), datagram) == Opened; opened != bytes.Equal(datagram, genuine) {
			t.Fatalf("%x opened: %v", datagram, opened)
		}
	})
}
