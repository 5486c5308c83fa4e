package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/iceberg"
)

const (
	// The lasting publication has the users' tables in one namespace, and the sources in the one that SQL has them in.
	publicNamespace, systemNamespace = "public", "hitherto"
	// A passing one ends by itself after this long, in case its server has died.
	passingTime = 24 * time.Hour
)

// publication is one that is being put together.
type publication struct {
	cluster.Publication
	member   *member
	at       time.Time
	held     []string
	metadata []iceberg.Object
}

func (v *Snapshot) newPublication(cut Cut, at time.Time, namespace string, tables []*schema.Table) (*publication, error) {
	p := &publication{Publication: cluster.Publication{Holder: rand.Text(), Seq: cut.Seq}, member: v.store.member, at: at}
	for _, t := range tables {
		table := iceberg.Table{Definition: t}
		for _, authority := range v.Runs(t, cut) {
			table.Files, table.Order = authority.Files, authority.Order
		}
		if err := p.add(namespace, t.Name, table); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *publication) add(namespace, name string, t iceberg.Table) error {
	t.Seq, t.At = p.Seq, p.at
	objects, err := iceberg.Describe(t, p.member.bucket.URL)
	if err != nil {
		return err
	}
	p.Namespaces, p.Names = append(p.Namespaces, namespace), append(p.Names, strings.ToLower(name))
	p.Locations = append(p.Locations, p.member.bucket.URL(objects[len(objects)-1].Name))
	p.held, p.metadata = append(p.held, cluster.TableObjects(t.Files)...), append(p.metadata, objects...)
	for _, o := range objects {
		p.held = append(p.held, o.Name)
	}
	return nil
}

// store holds all the objects, and then writes the metadata. Until the hold, the snapshot's lease keeps the files.
func (p *publication) store(ctx context.Context) error {
	if err := p.member.catalog.Hold(ctx, p.Holder, p.held, passingTime); err != nil {
		return err
	}
	storing, ctx := errgroup.WithContext(ctx)
	storing.SetLimit(8)
	for _, o := range p.metadata {
		storing.Go(func() error {
			return p.member.bucket.Put(ctx, o.Name, bytes.NewReader(o.Content), int64(len(o.Content)))
		})
	}
	return storing.Wait()
}

func (p *publication) withdraw() {
	_ = p.member.catalog.Withdraw(p.member.life, p.Holder) // or else it passes
}

// PublishBriefly makes tables that are Folded at a cut Iceberg tables, in a new namespace, until withdraw is called. It needs a cluster.
func (v *Snapshot) PublishBriefly(ctx context.Context, cut Cut, at time.Time, tables []*schema.Table) (namespace string, withdraw func(), err error) {
	namespace = "query_" + strings.ToLower(rand.Text())
	p, err := v.newPublication(cut, at, namespace, tables)
	if err != nil {
		return "", nil, err
	}
	if err = p.store(ctx); err == nil {
		err = p.member.catalog.Publish(ctx, p.Publication, []string{namespace}, false, 0)
	}
	if err != nil {
		p.withdraw()
		return "", nil, refusal.Errorf(refusal.Unavailable, "publish the tables: %w", err)
	}
	return namespace, p.withdraw, nil
}

// Publish makes them the cluster's lasting ones instead, together with a table of the sources. Those before stay readable for grace.
func (v *Snapshot) Publish(ctx context.Context, cut Cut, at time.Time, tables []*schema.Table, sources *schema.Table, rows compact.Stream, grace time.Duration) (err error) {
	p, err := v.newPublication(cut, at, publicNamespace, tables)
	if err != nil {
		return err
	}
	m := p.member
	files, err := compact.WriteFiles(ctx, m.worker.Files, sources, rows, math.MaxInt64)
	defer func() { err = errors.Join(err, m.worker.Files.Remove(files...)) }()
	if err == nil {
		err = p.add(systemNamespace, sources.Name, iceberg.Table{Definition: sources, Files: files})
	}
	if err == nil {
		err = p.store(ctx)
	}
	for _, path := range m.paths(files) {
		if err == nil {
			err = m.cache.Store(ctx, path)
		}
	}
	if err == nil {
		err = m.catalog.Publish(ctx, p.Publication, []string{publicNamespace, systemNamespace}, true, grace)
	}
	if err != nil {
		p.withdraw()
	}
	return err
}
