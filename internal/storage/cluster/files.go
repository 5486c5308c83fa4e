package cluster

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
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/filecache"
	"github.com/hitherto-db/hitherto/internal/storage/iceberg"
)

const (
	// The lasting publication has the users' tables in one namespace, and the sources in the one that SQL has them in.
	publicNamespace, systemNamespace = "public", "hitherto"
	// A passing one ends by itself after this long, in case its server has died.
	passingTime = 24 * time.Hour
)

// files implements storage.Files and storage.Publisher. They are kept in the bucket, and read from copies.
type files struct {
	*filecache.Cache
	member *member
}

// publication is one that is being put together.
type publication struct {
	catalog.Publication
	member   *member
	at       time.Time
	held     []string
	metadata []iceberg.Object
}

func (f files) newPublication(of storage.Publication, namespace string) (*publication, error) {
	p := &publication{Publication: catalog.Publication{Holder: rand.Text(), Seq: of.Seq}, member: f.member, at: of.At}
	for _, t := range of.Tables {
		if err := p.add(namespace, t); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *publication) add(namespace string, t iceberg.Table) error {
	t.Seq, t.At = p.Seq, p.at
	objects, err := iceberg.Describe(t, p.member.bucket.URL)
	if err != nil {
		return err
	}
	p.Namespaces, p.Names = append(p.Namespaces, namespace), append(p.Names, strings.ToLower(t.Definition.Name))
	p.Locations = append(p.Locations, p.member.bucket.URL(objects[len(objects)-1].Name))
	p.held, p.metadata = append(p.held, catalog.TableObjects(t.Files)...), append(p.metadata, objects...)
	for _, o := range objects {
		p.held = append(p.held, o.Name)
	}
	return nil
}

// store holds all the objects, and then writes the metadata. Until the hold, the snapshot keeps the files.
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
	_ = p.member.catalog.Withdraw(p.member.replica.Life, p.Holder) // or else it passes
}

func (f files) PublishBriefly(ctx context.Context, of storage.Publication) (string, func(), error) {
	namespace := "query_" + strings.ToLower(rand.Text())
	p, err := f.newPublication(of, namespace)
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

func (f files) Published(ctx context.Context) (bool, error) { return f.member.catalog.Published(ctx) }

func (f files) Publish(
	ctx context.Context, of storage.Publication, sources *schema.Table, rows compact.Stream, grace time.Duration,
) (err error) {
	p, err := f.newPublication(of, publicNamespace)
	if err != nil {
		return err
	}
	dir := f.member.replica.Worker.Files
	written, err := compact.WriteFiles(ctx, dir, sources, rows, math.MaxInt64)
	defer func() { err = errors.Join(err, dir.Remove(written...)) }()
	if err == nil {
		err = p.add(systemNamespace, iceberg.Table{Definition: sources, Files: written})
	}
	if err == nil {
		err = p.store(ctx)
	}
	for _, path := range dir.Paths(written) {
		if err == nil {
			err = f.Keep(ctx, path)
		}
	}
	if err == nil {
		err = f.member.catalog.Publish(ctx, p.Publication, []string{publicNamespace, systemNamespace}, true, grace)
	}
	if err != nil {
		p.withdraw()
	}
	return err
}
