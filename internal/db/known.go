package db

import (
	"maps"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Senders of metrics repeat a series' labels with every sample, and its row need be written only once.
// To write it again does no harm, so the memory of that is no more than a cache.

// generationLife is for how long at least a row that no longer comes is remembered.
const generationLife = time.Hour

// knownRows has the hashes of rows that this server has committed to one table, and that nobody has edited since.
type knownRows struct {
	sync.RWMutex
	of edition
	// young has those that have come since turned, and old those of the generation before.
	young, old keySet
	turned     time.Time
}

// keySet has the lower half of each key by the upper, which is quicker than by both. A clash costs only a write.
type keySet map[uint64]uint64

func (s keySet) has(key xxh3.Uint128) bool {
	lower, found := s[key.Hi]
	return found && lower == key.Lo
}

// edition is a table from one edit to the next.
type edition struct {
	table  schema.TableID
	edited schema.Seq
}

// open forgets what is of another edition, or too old.
func (k *knownRows) open(e edition, now time.Time) {
	k.Lock()
	defer k.Unlock()
	switch {
	case k.of != e:
		k.of, k.young, k.old, k.turned = e, keySet{}, nil, now
	case now.Sub(k.turned).Abs() > generationLife:
		k.young, k.old, k.turned = keySet{}, k.young, now
	}
}

// onceWriter writes those of an upload's rows for a table that are not known. They are no news of any source.
type onceWriter struct {
	*Appender
	known   *knownRows
	edition edition
	// fresh has the rows that will be young once the upload is committed.
	fresh keySet
	row   []schema.Value
}

func (u *Upload) newOnceWriter(a *Appender, known *knownRows) *onceWriter {
	w := &onceWriter{
		Appender: a, known: known, edition: edition{a.table.ID, u.db.Edited(a.table)},
		fresh: keySet{}, row: make([]schema.Value, len(a.table.Columns)),
	}
	known.open(w.edition, u.db.Now())
	u.onceWriters = append(u.onceWriters, w)
	return w
}

// lacks reports whether a row has to be added.
func (w *onceWriter) lacks(key xxh3.Uint128) bool {
	k := w.known
	k.RLock()
	defer k.RUnlock()
	if k.of == w.edition {
		if k.young.has(key) {
			return false
		} else if k.old.has(key) {
			w.fresh[key.Hi] = key.Lo
		}
	}
	return !w.fresh.has(key)
}

func (w *onceWriter) hasRoom(limit int) bool {
	w.known.RLock()
	defer w.known.RUnlock()
	return len(w.known.young)+len(w.fresh) < limit
}

// add takes the values of the first columns.
func (w *onceWriter) add(key xxh3.Uint128, values ...schema.Value) (*format.RowError, error) {
	copy(w.row, values)
	w.decoder.FillNulls(w.row)
	row, problem := w.decoder.DecodeValues(w.row, false, 0)
	if problem != nil {
		return problem, nil
	}
	w.fresh[key.Hi] = key.Lo
	w.buffer().Append(row.Values, false)
	return nil, w.upload.grown(format.SizeOf(row.Values))
}

// committed does nothing for a table that the upload has made, whose id was not yet its own.
func (w *onceWriter) committed() {
	k := w.known
	if len(w.fresh) == 0 || w.edition.table.Provisional() {
		return
	}
	k.Lock()
	defer k.Unlock()
	if k.of == w.edition {
		maps.Copy(k.young, w.fresh)
	}
}
