package storage

import (
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// AuditEntry is a row of schema.Audit, but for its time and its seq, which only the sequencer knows.
// It outlives any erasure, so it must hold no secret and no value of a row.
type AuditEntry struct {
	// Token is "" for a client that needs none.
	Token string
	// Action is in the words of SQL, such as DROP TABLE. Name is of what it was done to.
	Action, Name string
	// Definition is what that has become, or "".
	Definition string
}

// audit adds entries to the upload next.
func (g *group) audit(entries []AuditEntry, next *wal.Upload) {
	if len(entries) == 0 {
		return
	}
	rows := g.add(schema.Audit)
	for _, e := range entries {
		row := []schema.Value{schema.TimeValue(next.Acknowledged), schema.IntValue(int64(next.Seq))}
		for _, text := range []string{e.Token, e.Action, e.Name, e.Definition} {
			if row = append(row, schema.Value{}); text != "" {
				row[len(row)-1] = schema.TextValue(text)
			}
		}
		rows.Append(row, false)
	}
}
