package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/understudy-ha/understudy/internal/durable"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/snapfile"
)

// draftDir is where a restore works, in the state directory. That may be a disk of its own.
const draftDir = "restoring"

// Restore fills an empty state directory, which it makes if need be. The node that starts
// on it founds a new quorum.
func (f *File) Restore(ctx context.Context, state string) (err error) {
	if err := durable.MkdirAll(state, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(state)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.Name() != "lost+found" {
			return fmt.Errorf("%s is not empty (it has %q): stop the node, and move that directory away", state, e.Name())
		}
	}
	draft := filepath.Join(state, draftDir)
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(draft)) }()

	// The log comes last, since a node takes a directory without one for empty.
	parts := []struct {
		name string
		fill func(journal.Dir) error
	}{
		{settings.Dir, func(dir journal.Dir) error { return f.fillJournal(ctx, dir, settings.JournalOptions(), recordSetting) }},
		{quorum.SnapshotDir, func(dir journal.Dir) error { return f.fillImages(ctx, dir) }},
		{quorum.LogDir, func(dir journal.Dir) error { return f.fillJournal(ctx, dir, quorum.JournalOptions, recordLog) }},
	}
	for _, part := range parts {
		dir, err := journal.OpenDir(draft, part.name)
		if err != nil {
			return err
		}
		if err := part.fill(dir); err != nil {
			return err
		}
	}
	for _, part := range parts {
		if err := os.Rename(filepath.Join(draft, part.name), filepath.Join(state, part.name)); err != nil {
			return err
		}
		if err := durable.SyncDir(state); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) fillJournal(ctx context.Context, dir journal.Dir, opts journal.Options, kind recordKind) error {
	log, err := journal.Open(dir, opts)
	if err != nil {
		return err
	}
	var batch journal.Batch
	err = f.each(ctx, kind, func(entry []byte) error {
		batch.Add(entry)
		if batch.Size() < chunkBytes {
			return nil
		}
		return log.Append(batch.Cut())
	})
	if err == nil {
		err = log.Append(batch.Cut())
	}
	if err != nil {
		return errors.Join(err, log.Abandon())
	}
	return log.Close()
}

func (f *File) fillImages(ctx context.Context, dir journal.Dir) error {
	images := snapfile.New(dir)
	var offset int64
	err := f.each(ctx, recordImage, func(part []byte) error {
		offset += int64(len(part))
		return images.Receive(f.image, offset-int64(len(part)), part)
	})
	return errors.Join(err, images.Close())
}
