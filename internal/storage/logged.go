package storage

import (
	"sort"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

const (
	pageBytes = 256 << 10
	// keptPages lets a few scans of the same rows, as in a join, each stay on its page.
	keptPages = 4
)

// LoggedRows reads a table's unsorted rows straight from the log, a page at a time, in the order of their arrival.
// That is slower than UnsortedFiles, but needs no room on the disk. It lasts as long as its snapshot.
type LoggedRows struct {
	replica *Replica
	table   *schema.Table
	pages   []loggedPage
	// Len counts the rows.
	Len int

	mu sync.Mutex
	// kept is oldest first.
	kept []*loggedPage
}

type loggedPage struct {
	first int
	// uploads have only the page's chunks.
	uploads []*wal.Upload
	// rows is set while the page is kept.
	rows *schema.Batch
}

// LoggedRows returns a table's up to a cut.
func (v *Snapshot) LoggedRows(t *schema.Table, cut Cut) *LoggedRows {
	l, size := &LoggedRows{replica: v.replica, table: t}, pageBytes
	for _, u := range v.state.uploads(0, cut.Seq) {
		for i, c := range u.Chunks {
			if c.Table != t.ID {
				continue
			}
			if size >= pageBytes {
				l.pages, size = append(l.pages, loggedPage{first: l.Len}), 0
			}
			page := &l.pages[len(l.pages)-1]
			page.uploads = append(page.uploads, &wal.Upload{Seq: u.Seq, Chunks: u.Chunks[i : i+1]})
			l.Len, size = l.Len+c.Rows, size+c.Bytes
		}
	}
	return l
}

// Page returns rows that include a given one, and the number of their first. They must not be changed.
func (l *LoggedRows) Page(row int) (rows *schema.Batch, first int, err error) {
	page := &l.pages[sort.Search(len(l.pages), func(i int) bool { return l.pages[i].first > row })-1]
	l.mu.Lock()
	defer l.mu.Unlock()
	if page.rows != nil {
		return page.rows, page.first, nil
	}
	rows = schema.NewBatch(l.table)
	for b, err := range l.replica.readUploads(l.table, page.uploads) {
		if err != nil {
			return nil, 0, err
		}
		rows.AppendRange(b, 0, b.Len())
	}
	if page.rows, l.kept = rows, append(l.kept, page); len(l.kept) > keptPages {
		l.kept[0].rows, l.kept = nil, l.kept[1:]
	}
	return rows, page.first, nil
}
