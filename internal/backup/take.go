package backup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/understudy-ha/understudy/internal/durable"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/snapfile"
)

// attempts bounds how often a backup begins again because the node has just replaced its snapshot.
const attempts = 5

// Take writes a backup of a node's state directory to path, which it replaces in one step.
// The node may be running, and is not disturbed.
func Take(ctx context.Context, state, path string, known quorum.Commit) (Info, error) {
	if err := mayReplace(path); err != nil {
		return Info{}, err
	}
	for attempt := 1; ; attempt++ {
		info, err := take(ctx, state, path, known)
		if attempt == attempts || !errors.Is(err, quorum.ErrNoImage) {
			return info, err
		}
	}
}

// mayReplace spares a key file or a device that was named by mistake.
func mayReplace(path string) error {
	stat, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		_, err = os.Stat(filepath.Dir(path)) // A missing directory would otherwise show as a temporary file's error.
		return err
	case err != nil:
		return err
	case !stat.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, int64(len(magic))))
	if err == nil && !strings.HasPrefix(magic, string(head)) {
		return fmt.Errorf("%s exists, and is not a backup", path)
	}
	return err
}

func take(ctx context.Context, state, path string, known quorum.Commit) (info Info, err error) {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return info, err
	}
	defer func() { err = errors.Join(err, file.Cleanup()) }()
	w := newWriter(file.File)

	// The snapshot is opened first, since a node writes one only once its log reaches that far.
	images := snapfile.New(journal.View(filepath.Join(state, quorum.SnapshotDir)))
	defer func() { err = errors.Join(err, images.Close()) }()
	info.image, err = images.Newest()
	if errors.Is(err, fs.ErrNotExist) { // If the log needs one, CopyLog says so.
		info.image, err = snapfile.Info{}, nil
	}
	if err != nil {
		return info, err
	}
	info.Taken = time.Now()
	err = readJournal(filepath.Join(state, quorum.LogDir), quorum.JournalOptions, func(log *journal.Log) (err error) {
		info.Summary, err = quorum.CopyLog(log, info.image.Index, known, func(record []byte) error { return w.record(ctx, recordLog, record) })
		return err
	})
	if err != nil {
		return info, err
	}
	// The settings are read after the log, so that a service's are no older than its state.
	err = readJournal(filepath.Join(state, settings.Dir), settings.JournalOptions(), func(log *journal.Log) error {
		return log.Replay(func(e journal.Entry) error { return w.record(ctx, recordSetting, e.Data) })
	})
	if err != nil {
		return info, err
	}
	if err := copyImage(ctx, images, info.image, w); err != nil {
		return info, err
	}
	if err := w.record(ctx, recordInfo, info.appendTo(nil)); err != nil {
		return info, err
	}
	if err := w.finish(); err != nil {
		return info, err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return info, err
	}
	return info, durable.SyncDir(filepath.Dir(path))
}

func readJournal(path string, opts journal.Options, read func(*journal.Log) error) error {
	log, err := journal.OpenLive(path, opts)
	if err != nil {
		return err
	}
	return errors.Join(read(log), log.Abandon())
}

// copyImage checks the snapshot first, so that damage is found now and not at the restore.
func copyImage(ctx context.Context, from *snapfile.Store, image snapfile.Info, w *writer) error {
	if image.Index == 0 {
		return nil
	}
	if err := from.Load(image, func(*bufio.Reader) error { return nil }); err != nil {
		return err
	}
	for offset := int64(0); offset < image.Size; offset += chunkBytes {
		part, err := from.ReadPart(image, offset, chunkBytes)
		if err != nil {
			return err
		}
		if err := w.record(ctx, recordImage, part); err != nil {
			return err
		}
	}
	return nil
}
