package local

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// salvage is a damaged log, beside the manifest that it goes on from.
type salvage struct {
	*wal.Salvage
	listed *manifest.Manifest
}

func (c *checker) salvage() (salvage, error) {
	s, err := wal.NewSalvage(c.dir.FS, c.dir.Join(datadir.LogDir))
	if err == nil {
		s.Last = max(s.Last, c.closedAt, c.listed.Sorted)
	}
	return salvage{s, c.listed}, err
}

// prefix returns the unsorted uploads before the first that is missing, which would be next.
func (s salvage) prefix() (uploads []*wal.Upload, next schema.Seq) {
	for next = s.listed.Sorted + 1; s.Sound[next] != nil; next++ {
		uploads = append(uploads, s.Sound[next])
	}
	return uploads, next
}

func (s salvage) whole() bool {
	_, next := s.prefix()
	return next > s.Last && !s.Unbounded
}

// fill takes the missing uploads from a backup's log, if that is of the same database:
// it has one of its table files, whose names are random, or one of its uploads, to the microsecond.
func (s salvage) fill(from *wal.Salvage, of *manifest.Manifest) {
	files := of.Files()
	akin := len(manifest.Without(of.Files(), s.listed.Files())) < len(files)
	for seq, u := range from.Sound {
		akin = akin || s.Indexed[seq] != nil && s.Indexed[seq].Acknowledged.Equal(u.Acknowledged)
	}
	for seq, u := range from.Sound {
		if akin && s.Sound[seq] == nil {
			s.Sound[seq], s.Last = u, max(s.Last, seq)
		}
	}
}

// describe says which uploads are missing, and what is known of them.
func (s salvage) describe() string {
	if s.whole() {
		return "The log can be written anew with no loss, and with no backup."
	}
	var missing []string
	known := slices.Concat(slices.Collect(maps.Keys(s.Sound)), slices.Collect(maps.Keys(s.Indexed)))
	slices.Sort(known)
	_, first := s.prefix()
	next := first
	for _, seq := range append(known, s.Last+1) {
		if seq < next || seq > s.Last+1 {
			continue
		}
		if seq > next {
			missing = append(missing, tablefile.Seqs{Least: next, Greatest: seq - 1}.String()+" (of unknown tables)")
		}
		next = seq + 1
		if seq <= s.Last && s.Sound[seq] == nil {
			missing = append(missing, s.describeUpload(s.Indexed[seq]))
		}
	}
	all := tablefile.Seqs{Least: first, Greatest: max(first, s.Last)}.String()
	if s.Unbounded {
		missing, all = append(missing, "any after those"), all+" and any later"
	}
	return fmt.Sprintf("The log lacks %s. The log must have no hole, so to accept the loss gives up %s.",
		strings.Join(missing, "; "), all)
}

func (s salvage) describeUpload(u *wal.Upload) string {
	parts := []string{"acknowledged at " + u.Acknowledged.UTC().Format(time.RFC3339Nano)}
	if u.Definition != nil {
		parts = append(parts, cmp.Or(u.Definition.SQL, "DROP TABLE"))
	}
	rows := map[schema.TableID]int{}
	for _, c := range u.Chunks {
		rows[c.Table] += c.Rows
	}
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		name := fmt.Sprint("the table that upload ", id, " made")
		if t := s.listed.Tables.ByID(id); t != nil {
			name = "table " + t.Name
		}
		if id != schema.Streams.ID {
			parts = append(parts, fmt.Sprintf("rows for %s: %d", name, rows[id]))
		}
	}
	return fmt.Sprintf("upload %d (%s)", u.Seq, strings.Join(parts, ", "))
}
