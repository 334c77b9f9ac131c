package flags

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

func TestTheJournalIsToldEachLinesPriority(t *testing.T) {
	var out bytes.Buffer
	log := zerolog.New(journalWriter{&out})
	log.Info().Send()
	log.Warn().Send()
	_, _ = journalWriter{&out}.WriteLevel(zerolog.ErrorLevel, []byte("one\n<7>two\n"))
	if want := "<6>{\"level\":\"info\"}\n<4>{\"level\":\"warn\"}\n<3>one\n<3><7>two\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestALogThatIsNotReadHoldsNobodyUp(t *testing.T) {
	reader, writer := io.Pipe()
	queue := newLogQueue(zerolog.LevelWriterAdapter{Writer: writer})
	for range 2 * logBacklog {
		_, _ = queue.Write([]byte("line\n"))
	}
	go func() {
		queue.flush()
		writer.Close()
	}()
	if text, _ := io.ReadAll(reader); !strings.Contains(string(text), "lost lines") {
		t.Errorf("the loss is not reported in %.100q", text)
	}
}
