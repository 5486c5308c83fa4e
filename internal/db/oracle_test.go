package db_test

import (
	"maps"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// world is what the database should hold after one upload, in plain maps.
type world struct {
	acknowledged time.Time
	tables       map[string]*plainTable
	sources      map[string]*plainSource
}

type plainRow map[string]any

type plainTable struct {
	columns, key []string
	// rows is by key. A log's rows get keys of their own.
	rows   map[string]plainRow
	added  int
	retain time.Duration
	// byTime is set while the later "at" wins. deletes has the last of each key that was deleted meanwhile.
	byTime  bool
	deletes map[string]plainDelete
	// defaults is never changed, only replaced.
	defaults plainRow
}

// plainSender is what the rule has to know of an upload.
type plainSender struct {
	seq                  schema.Seq
	received             time.Time
	stream               string
	uploadWins, undelete bool
}

type plainDelete struct {
	at any
	by plainSender
	// before is the last of an earlier upload, or nil.
	before *plainDelete
}

func (w world) clone() world {
	next := world{tables: map[string]*plainTable{}, sources: map[string]*plainSource{}}
	for name, t := range w.tables {
		c := *t
		c.columns, c.rows, c.deletes = slices.Clone(t.columns), maps.Clone(t.rows), maps.Clone(t.deletes)
		next.tables[name] = &c
	}
	for name, s := range w.sources {
		next.sources[name] = s.clone()
	}
	return next
}

func (t *plainTable) values(row plainRow, columns []string) string {
	var values []any
	for _, c := range columns {
		values = append(values, row[c])
	}
	return dbtest.JSON(values)
}

// timeOf returns the one that a sender's row has to reach, or nil.
func (t *plainTable) timeOf(key string, by plainSender) any {
	if row, stored := t.rows[key]; stored {
		return row["at"]
	}
	switch d, deleted := t.deletes[key]; {
	case !deleted || d.at != nil:
		return d.at
	case by.undelete || by.seq == d.by.seq || by.stream != "" && by.stream == d.by.stream:
		return nil
	default:
		return d.by.received
	}
}

// put reports false for a row that is superseded.
func (t *plainTable) put(row plainRow, by plainSender) bool {
	t.fillDefaults(row)
	key := t.values(row, t.key)
	at, dated := row["at"].(time.Time)
	bar, barred := t.timeOf(key, by).(time.Time)
	switch {
	case t.byTime && !by.uploadWins && dated && barred && at.Before(bar):
		return false
	case t.key == nil:
		t.rows[dbtest.JSON(t.added)], t.added = row, t.added+1
	case row["_op"] == "delete":
		if delete(t.rows, key); t.byTime {
			t.undoDelete(key, by.seq)
			next := plainDelete{at: row["at"], by: by}
			if before, ok := t.deletes[key]; ok {
				next.before = &before
			}
			t.deletes[key] = next
		}
	default:
		t.undoDelete(key, by.seq)
		t.rows[key] = row
	}
	return true
}

// undoDelete forgets one that its own upload has written over. Only those that an upload ends with are remembered.
func (t *plainTable) undoDelete(key string, seq schema.Seq) {
	switch d, deleted := t.deletes[key]; {
	case !deleted || d.by.seq != seq:
	case d.before == nil:
		delete(t.deletes, key)
	default:
		t.deletes[key] = *d.before
	}
}

func (t *plainTable) expire(now time.Time) {
	maps.DeleteFunc(t.rows, func(_ string, row plainRow) bool {
		at, timed := row["at"].(time.Time)
		if row["v"] == "x" || row["src"] == "b" {
			return timed && at.Before(now.Add(-20*time.Second))
		}
		return timed && at.Before(now.Add(-t.retain))
	})
}
