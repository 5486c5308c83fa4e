package manifest

import (
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Holding is a file in its place, which is all that is known of it once it cannot be read.
type Holding struct {
	Table *schema.Table
	Run   Run
	File  tablefile.File
}

// Find returns the place of a file, if the manifest lists it.
func (m *Manifest) Find(name string) (_ Holding, listed bool) {
	for id, runs := range m.Runs {
		for _, run := range runs {
			for _, f := range AllFiles([]Run{run}) {
				if f.Name == name {
					return Holding{m.Tables.ByID(id), run, f}, true
				}
			}
		}
	}
	return Holding{}, false
}

// Uploads returns a range that has all those with rows in the file.
func (h Holding) Uploads() tablefile.Seqs {
	if !h.Table.Keyed() && h.Run.MayHaveDeletes(&h.File) { // a retraction has the seq of its row
		return tablefile.Seqs{Least: h.Run.After + 1, Greatest: h.Run.Through}
	}
	return h.File.SeqsIn(h.Run.After, h.Run.Through)
}

// Brief says what the file holds. It names no source and counts no rows, and so is fit for a client with a limit.
func (h Holding) Brief() string {
	name, f := "table "+h.Table.Name, h.File
	if h.Table == schema.Streams {
		name = "the sources"
	}
	switch past := f.Traits.Past; {
	case past != nil && past.Kind == tablefile.Clock:
		return fmt.Sprintf("the times of %s, which as_of needs", h.Uploads())
	case past != nil:
		return fmt.Sprintf("history of %s, which as_of and changes need before upload %d", name, past.Until)
	case h.Table == schema.Streams:
		return fmt.Sprintf("recency and batch numbers of sources, from %s", h.Uploads())
	}
	text := fmt.Sprintf("rows of %s from %s", name, h.Uploads())
	t := f.Times
	if t != nil && t.Least <= t.Greatest {
		stamp := func(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }
		if text += fmt.Sprintf(", with times from %s to %s", stamp(t.Least), stamp(t.Greatest)); t.Nulls {
			text += " or none"
		}
	}
	return text
}

// String says all that is known.
func (h Holding) String() string {
	text, f := h.Brief(), h.File
	switch s := f.Traits.Sources; {
	case f.Traits.Past != nil:
		return text
	case h.Table == schema.Streams:
		text += sourcesBetween(f.Min[0].Bytes, f.Max[0].Bytes)
	case s != nil:
		text += sourcesBetween(s.Least, s.Greatest)
	}
	text += fmt.Sprintf(" (%d in all)", f.Rows)
	if h.Overrides() && h.Table != schema.Streams {
		text += ", which may replace or delete older rows"
	}
	return text
}

func sourcesBetween(least, greatest []byte) string {
	switch {
	case len(greatest) == 0:
		return ", of no source"
	case slices.Equal(least, greatest):
		return fmt.Sprintf(", of source %q", least)
	}
	return fmt.Sprintf(", of sources between %q and %q", least, greatest)
}

// Overrides reports whether rows of other files might come back without this one.
func (h Holding) Overrides() bool {
	return h.File.Traits.Past == nil && h.Run.Stage != Authority && (h.Table.Keyed() || !h.File.Traits.NoDeletes)
}

// Without returns the run less a file that is lost. If that had rows of the table, the history starts anew from an
// upload, since what came before can no longer be told.
func (r Run) Without(f tablefile.File, from schema.Seq) Run {
	past, lost := r.History(), []tablefile.File{f}
	r.Files, past.Files = Without(slices.Clone(r.Files), lost), Without(slices.Clone(past.Files), lost)
	if f.Traits.Past == nil {
		past.From = max(past.From, from)
	} else {
		past.forget(f)
	}
	r.Past = &past
	return r
}
