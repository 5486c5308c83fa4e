package local

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

// site is a store with a paused pipeline. Its tables start with a BIGINT k and a TEXT v.
type site struct {
	*storage.Store
	replica *storage.Replica
	t       *testing.T
	path    string
	fs      *disktest.FS
	options storage.Options
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSite opens none yet.
func newSite(t *testing.T) *site {
	path, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s := &site{t: t, path: path, fs: &disktest.FS{}}
	s.options = storage.Options{FS: s.fs, Paused: true, Workers: 1}
	t.Cleanup(func() { must(t, s.close()) })
	return s
}

func (s *site) close() (err error) {
	if s.Store != nil {
		err, s.Store = s.Close(), nil
	}
	return err
}

func (s *site) reopen() (err error) {
	if err := s.close(); err != nil {
		return err
	}
	var l *log
	if s.Store, l, err = open(s.t.Context(), s.path, datadir.Data, s.options); err == nil {
		s.replica = l.replica
	}
	return err
}

// define creates or alters a table, or with no columns drops it.
func (s *site) define(name, columns string) (err error) {
	var t *schema.Table
	if columns != "" {
		t, err = statement.ParseTable("CREATE TABLE "+name+" ("+columns+")", 0, 0)
		must(s.t, err)
	}
	old := s.Head().Tables.ByName(name)
	if old != nil && t != nil {
		t.ID = old.ID // under another it would have no rows
	}
	definitions := []storage.Definition{{Old: old, New: t}}
	_, err = s.Commit(s.t.Context(), storage.Upload{Body: s.NewBody(), Definitions: definitions})
	return err
}

// row is one of a table. With no text it is a delete.
type row struct {
	table string
	k     int64
	v     string
}

// upload sends the source's next batch.
func (s *site) upload(rows ...row) error {
	head := s.Head()
	u := storage.Upload{
		Body: s.NewBody(), Delivery: recency.Delivery{
			Source: "m", Stream: "s", Batch: head.Sources.Position("m", "s").Batch + 1,
		},
	}
	defer u.Body.Close() //nolint:errcheck // the next start removes a spool that stays
	for _, r := range rows {
		t := head.Tables.ByName(r.table)
		b, values := schema.NewBatch(t), make([]schema.Value, len(t.Columns))
		values[0], values[1] = schema.IntValue(r.k), schema.TextValue(r.v)
		b.Append(values, r.v == "")
		if err := u.Body.Add(t.ID, b); err != nil {
			return storage.Unwritable(err)
		}
		u.Tables = append(u.Tables, t)
	}
	_, err := s.Commit(s.t.Context(), u)
	return err
}

func (s *site) flush(to manifest.Stage) error { return s.Pipeline().Flush(s.t.Context(), to) }

// content is all that a store holds, in a form that is easy to keep by hand.
type content struct {
	seq   schema.Seq
	batch int64
	// columns counts those of each table.
	columns map[string]int
	// rows has the size of each text. A table with a key is named "keyed".
	rows map[string][]int
}

func (c content) String() string { return fmt.Sprint(c.seq, c.batch, c.columns, c.rows) }

func (c content) next() content {
	return content{c.seq + 1, c.batch, maps.Clone(c.columns), maps.Clone(c.rows)}
}

func (c content) add(table string, k int64, size int) {
	switch key := fmt.Sprint(table, "/", k); {
	case table != "keyed":
		c.rows[key] = append(slices.Clip(c.rows[key]), size)
	case size == 0:
		delete(c.rows, key)
	default:
		c.rows[key] = []int{size}
	}
}

func (c content) drop(table string) {
	delete(c.columns, table)
	maps.DeleteFunc(c.rows, func(key string, _ []int) bool { return strings.HasPrefix(key, table+"/") })
}

func contentOf(s *storage.Store) (content, error) {
	v := s.Snapshot()
	defer v.Release()
	head := v.Head()
	c := content{head.Seq, head.Sources.Position("m", "s").Batch, map[string]int{}, map[string][]int{}}
	for _, t := range head.Tables.All() {
		if t.IsSystem() {
			continue
		}
		c.columns[t.Name] = len(t.Columns)
		for b, err := range v.Rows(context.Background(), t) {
			if err != nil {
				return c, err
			}
			for i := range b.Len() {
				c.add(t.Name, b.Vectors[0].Words[i], len(b.Vectors[1].Bytes(i)))
			}
		}
	}
	return c, nil
}
