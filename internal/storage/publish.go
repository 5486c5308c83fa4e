package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/iceberg"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Publisher is what Files have besides, if other engines can reach them.
type Publisher interface {
	// PublishBriefly puts the tables in a new namespace, until withdraw is called.
	PublishBriefly(ctx context.Context, p Publication) (namespace string, withdraw func(), err error)
	// Publish makes them the lasting ones, with a table of the sources. Those before stay readable for grace.
	Publish(ctx context.Context, p Publication, sources *schema.Table, rows compact.Stream, grace time.Duration) error
	// Published reports whether there are lasting ones.
	Published(ctx context.Context) (bool, error)
}

// Publication is some tables as Iceberg is to have them. Its snapshot must last until it is published.
type Publication struct {
	Seq    schema.Seq
	At     time.Time
	Tables []iceberg.Table
}

// Publishable reports whether a table is Folded at a cut, and its files need no definition to be read right.
func (v *Snapshot) Publishable(t *schema.Table, cut Cut) bool {
	lacks := func(f tablefile.File) bool { return f.LacksInitial(t) }
	return v.Folded(t, cut) && !slices.ContainsFunc(manifest.Files(v.Runs(t, cut)), lacks)
}

// Publication describes tables that are Publishable at a cut, and returns who can publish them.
func (v *Snapshot) Publication(cut Cut, at time.Time, tables []*schema.Table) (Publisher, Publication, error) {
	p := Publication{Seq: cut.Seq, At: at}
	for _, t := range tables {
		table := iceberg.Table{Definition: t}
		for _, authority := range v.Runs(t, cut) {
			table.Files, table.Order = authority.Files, authority.Order
		}
		p.Tables = append(p.Tables, table)
	}
	if publisher, ok := v.replica.files.(Publisher); ok {
		return publisher, p, nil
	}
	return nil, p, errors.New("no other engine can reach this server's files")
}
