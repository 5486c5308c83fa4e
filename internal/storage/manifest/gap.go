package manifest

import "github.com/hitherto-db/hitherto/internal/schema"

// Gap is the seqs that a restore passed over, since another server may have given them to uploads which this one lacks.
// They lie between the backup's last upload and the restore's own seq, and include neither.
type Gap struct{ Backup, Restore schema.Seq }

// Has reports whether a seq was passed over.
func (g Gap) Has(seq schema.Seq) bool { return g.Backup < seq && seq < g.Restore }

func loadGaps(tx *transaction) (gaps []Gap) {
	var g Gap
	tx.read("gaps", "restore_seq", func() error {
		gaps = append(gaps, g)
		return nil
	}, &g.Backup, &g.Restore)
	return gaps
}
