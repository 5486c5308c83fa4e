// Package backup owns the format of a backup, which docs/formats.md describes: a tar
// stream of a manifest, table files and log segments, that ends with a checksum of it all.
//
// Both sides take one pass and no disk, so a backup can go through a pipe.
package backup

import (
	"fmt"
	"regexp"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// The members that are not files of a data directory.
const (
	formatMember   = "FORMAT"
	manifestMember = "manifest.json"
	checksumMember = "checksum"
	// failureMember takes the place of the checksum, and says why.
	failureMember = "failure"
)

const (
	formatPrefix = "hitherto backup, format "
	version      = "2"
)

// Kind says what a file is. It is also the file's directory in the archive.
type Kind string

// The kinds.
const (
	TableFile  Kind = "tables"
	LogSegment Kind = "log"
)

// names has all that a file can be called. None can lead out of a directory.
var names = map[Kind]*regexp.Regexp{
	TableFile:  regexp.MustCompile(`^t-?[0-9]+_[a-z0-9]+\.parquet$`),
	LogSegment: regexp.MustCompile(`^[0-9]{20}\.log$`),
}

// Allows reports whether a file of the kind can have a name.
func (k Kind) Allows(name string) bool { return names[k].MatchString(name) }

// Contents says what a backup holds.
type Contents struct {
	// Seq is its last upload, and it has all that were acknowledged before Taken.
	Seq   schema.Seq
	Taken time.Time
	// Manifest lists its table files. Its log has the uploads after Manifest.Sorted.
	Manifest *manifest.Manifest
}

// storedContents is the JSON of Contents.
type storedContents struct {
	Seq, Sorted schema.Seq
	Taken       time.Time
	Gaps        []manifest.Gap
	Tables      []storedTable
	Runs        []manifest.Run
}

type storedTable struct {
	ID         schema.TableID
	Version    schema.Seq
	Definition string
}

func (c Contents) stored() storedContents {
	m := c.Manifest
	s := storedContents{Seq: c.Seq, Sorted: m.Sorted, Taken: c.Taken.UTC(), Gaps: m.Gaps}
	for _, t := range m.Tables.All() {
		if s.Runs = append(s.Runs, m.Runs[t.ID]...); !t.IsSystem() {
			s.Tables = append(s.Tables, storedTable{t.ID, t.Version, t.StoredSQL()})
		}
	}
	return s
}

func (s storedContents) parse() (_ Contents, err error) {
	tables := make([]*schema.Table, len(s.Tables))
	for i, t := range s.Tables {
		if tables[i], err = statement.ParseTable(t.Definition, t.ID, t.Version); err != nil {
			return Contents{}, err
		}
	}
	m := &manifest.Manifest{
		Sorted: s.Sorted, Gaps: s.Gaps, Tables: schema.NewTables(tables...), Runs: map[schema.TableID][]manifest.Run{},
	}
	for _, run := range s.Runs {
		if m.Tables.ByID(run.Table) == nil {
			return Contents{}, fmt.Errorf("the backup has rows of table %d, which this release does not know",
				run.Table)
		}
		m.Runs[run.Table] = append(m.Runs[run.Table], run)
	}
	return Contents{s.Seq, s.Taken, m}, nil
}
