package terminal

import "testing"

func TestAFingerprintCoversHeadAndBodyUnlessItIsGiven(t *testing.T) {
	sale := Request{Body: []byte("450")}
	for _, other := range []Request{{Body: []byte("451")}, {Head: []byte("\x00http1 POST /\n\n"), Body: sale.Body}, {Body: sale.Body, Fingerprint: 7}} {
		if other.fingerprint() == sale.fingerprint() {
			t.Errorf("%+v has the fingerprint of %+v", other, sale)
		}
	}
	if again := (Request{Body: []byte("450"), Key: "k"}); again.fingerprint() != sale.fingerprint() {
		t.Error("the same body has another fingerprint")
	}
}
