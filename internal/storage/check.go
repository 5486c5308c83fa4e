package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Checked is what a check of a whole database has found.
type Checked struct {
	// Seq is the last upload, and Files and Bytes count the table files.
	Seq          schema.Seq
	Files, Bytes int64
	// Each of the Problems names its file.
	Problems []error
	// Lost has the table files among them whose rows are gone.
	Lost []tablefile.File
	// Notes say more of the problems, for people.
	Notes []string
}

// Remedies say what a repair may do, besides what needs no backup and loses nothing.
type Remedies struct {
	// Spares may be nil.
	Spares backup.Spares
	// AcceptLoss gives up what is still damaged after that.
	AcceptLoss bool
	// Say is told of each thing that is done, in a sentence.
	Say func(format string, args ...any)
}

// CheckFiles adds what verify finds in the files of a manifest.
func (c *Checked) CheckFiles(ctx context.Context, m *manifest.Manifest, verify func(tablefile.File) error) {
	for _, t := range m.Tables.All() {
		for _, f := range manifest.AllFiles(m.Runs[t.ID]) {
			c.Files, c.Bytes = c.Files+1, c.Bytes+f.Bytes
			err := verify(f)
			if ctx.Err() != nil {
				return
			}
			if damage, ok := errors.AsType[*tablefile.Damage](err); ok {
				if err = Describe(m, damage); damage.Lost() {
					c.Lost = append(c.Lost, f)
				}
			}
			if err != nil {
				c.Problems = append(c.Problems, fmt.Errorf("table %s: %w", t.Name, err))
			}
		}
	}
}

// Replace has put store a member of a backup, if it is one of the files that are Lost. A file never changes, so any
// backup's copy will do. The write that put is given fails unless the copy is sound, which is then passed over.
func (r Remedies) Replace(m backup.Member, c *Checked, put func(tablefile.File, func(io.Writer) error) error) error {
	i := slices.IndexFunc(c.Lost, func(f tablefile.File) bool { return f.Name == m.Name })
	if i < 0 {
		return nil
	}
	f := c.Lost[i]
	err := put(f, func(w io.Writer) error { return f.CopyFrom(w, m) })
	if errors.Is(err, tablefile.ErrDamaged) {
		r.Say("The backup's copy of table file %s is damaged too.", f.Name)
		return nil
	} else if err == nil {
		c.Lost = slices.Concat(c.Lost[:i], c.Lost[i+1:])
		r.Say("Took table file %s from the backup.", f.Name)
	}
	return err
}
