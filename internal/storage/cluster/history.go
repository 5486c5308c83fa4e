package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
)

// A catalog goes back when a standby that lags is promoted, or a backup of it is put back.
// To go on would give out seqs twice, move recency past lost rows, revive tokens,
// and remove as orphans the files of the true history. So whoever notices halts the cluster.
// A member notices by what it has seen itself. One that starts has seen nothing, and goes by a note in the bucket.

const progressObject, progressLine = "PROGRESS", "hitherto progress %d %d\n"

// progress is how far a catalog has got.
type progress struct {
	head    schema.Seq
	commits int64
}

func (p progress) lacks(other progress) bool { return p.head < other.head || p.commits < other.commits }

func (m *member) progress() progress {
	st := m.replica.State()
	return progress{st.Head.Seq, st.Manifest.Commits}
}

// checkHistory needs moving. The stamp shows a catalog that has gone back and then on again.
func (m *member) checkHistory(s catalog.Status) error {
	replaced := s.Stamp != "" && s.Stamp != m.stamp
	if s.Halted || replaced || (progress{s.Head, s.Commits}).lacks(m.progress()) {
		return storage.ErrGoneBack
	}
	return nil
}

func (m *member) goneBack() bool { return errors.Is(m.heard.Load().err, storage.ErrGoneBack) }

// halt follows a look that has found the catalog gone back.
func (m *member) halt(s catalog.Status) {
	if !m.goneBack() {
		m.replica.Options.Log.Error(storage.ErrGoneBack.Error(), "catalog_seq", s.Head, "own_seq", m.progress().head)
	}
	if !s.Halted {
		_ = m.catalog.Halt(m.replica.Life) // the next look tries again
	}
}

func (m *member) notedProgress(ctx context.Context) (p progress, _ error) {
	content, err := m.bucket.Get(ctx, progressObject)
	if errors.Is(err, fs.ErrNotExist) {
		return p, nil
	} else if err == nil {
		_, err = fmt.Fscanf(content, progressLine, &p.head, &p.commits)
		err = errors.Join(err, content.Close())
	}
	if err != nil {
		return p, fmt.Errorf("the store's object %s: %w", progressObject, err)
	}
	return p, nil
}

func (m *member) noteProgressIfLeading() error {
	if !m.leads() {
		return nil
	}
	return m.noteProgress(m.replica.Life)
}

// noteProgress can overwrite a later note that another has just made, which only makes that a little older.
func (m *member) noteProgress(ctx context.Context) error {
	own := m.progress()
	noted, err := m.notedProgress(ctx)
	if err != nil || !noted.lacks(own) {
		return err
	}
	line := fmt.Sprintf(progressLine, max(own.head, noted.head), max(own.commits, noted.commits))
	return m.bucket.Put(ctx, progressObject, strings.NewReader(line), int64(len(line)))
}
