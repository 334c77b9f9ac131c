package rawtcp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"testing"
	"time"
)

func TestADirectConnectionCarriesMoreThanItsSocketHolds(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	far, err := listener.Accept()
	must(t, err)
	defer far.Close()
	must(t, near.(*net.TCPConn).SetWriteBuffer(4096))
	from, to := Direct(near.(*net.TCPConn)), Direct(far.(*net.TCPConn))

	must(t, to.SetReadDeadline(time.Now().Add(time.Millisecond)))
	if _, err := to.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read of nothing ended with %v", err)
	}
	must(t, to.SetReadDeadline(time.Now().Add(30*time.Second)))
	var sent []byte
	for n := range 50_000 {
		sent = strconv.AppendInt(sent, int64(n), 10)
	}
	go func() {
		defer from.Close()
		_, _ = io.Copy(from, io.LimitReader(bytes.NewReader(sent), int64(len(sent))))
	}()
	got, err := io.ReadAll(to)
	if err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d, and %v", len(got), len(sent), err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
