package storage

import (
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

const (
	pageBytes = 256 << 10
	// keptPages lets a few scans of the same rows, as in a join, each stay on its page.
	keptPages = 4
)

// loggedRows reads a table's unsorted rows straight from the log, a page at a time, in the order of their arrival.
// That is slower than a scratch file, but needs no room on the disk. It lasts as long as its snapshot.
type loggedRows struct {
	replica *Replica
	table   *schema.Table
	pages   []loggedPage

	mu sync.Mutex
	// kept is oldest first.
	kept []*loggedPage
}

type loggedPage struct {
	first, len int
	// uploads have only the page's chunks.
	uploads []*wal.Upload
	// rows is set while the page is kept.
	rows *schema.Batch
}

// loggedRows returns a table's up to a cut.
func (v *Snapshot) loggedRows(t *schema.Table, cut Cut) *loggedRows {
	l, size, rows := &loggedRows{replica: v.replica, table: t}, pageBytes, 0
	for _, u := range v.state.uploadsFor(t, 0, cut.Seq) {
		for i, c := range u.Chunks {
			if c.Table != t.ID {
				continue
			}
			if size >= pageBytes {
				l.pages, size = append(l.pages, loggedPage{first: rows}), 0
			}
			page := &l.pages[len(l.pages)-1]
			page.uploads = append(page.uploads, &wal.Upload{Seq: u.Seq, Chunks: u.Chunks[i : i+1]})
			page.len, rows, size = page.len+c.Rows, rows+c.Rows, size+c.Bytes
		}
	}
	return l
}

// read returns a page's rows, which must not be changed.
func (l *loggedRows) read(page *loggedPage) (rows *schema.Batch, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if page.rows != nil {
		return page.rows, nil
	}
	rows = schema.NewBatch(l.table)
	for b, err := range l.replica.readUploads(l.table, page.uploads) {
		if err != nil {
			return nil, err
		}
		rows.AppendRange(b, 0, b.Len())
	}
	if page.rows, l.kept = rows, append(l.kept, page); len(l.kept) > keptPages {
		l.kept[0].rows, l.kept = nil, l.kept[1:]
	}
	return rows, nil
}
