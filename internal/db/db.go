// Package db is the whole database as one value. Every protocol, and every
// command that works without a server, goes through it.
//
// It turns what users send into what the store commits: it decodes and checks
// uploads, and runs the statements that write.
package db

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/alert"
	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/relay/origin"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// DefaultQueryTimeout limits a statement that sets no limit of its own.
const DefaultQueryTimeout = 5 * time.Minute

// maxTimeout is the most that a statement gets unless it is an admin's, or the server's own limit is longer.
// It keeps files and one of the engine's sessions for that long.
const maxTimeout = time.Hour

// Options configure a database. The zero value of each gives its default.
type Options struct {
	// Backend is where the database is kept, by default all in its directory.
	Backend      storage.Backend
	Store        storage.Options
	Query        query.Options
	Watch        watch.Options
	Limits       Limits
	QueryTimeout time.Duration
	// PublishEvery is how often a cluster's tables are published for other engines, or 0 for never.
	PublishEvery time.Duration
	// AdminToken, if it is set, is the secret of an admin's token that is not stored.
	AdminToken string
	// Alone says that the only client is the process itself.
	// It needs no token, and none of its queries waits for sources.
	Alone bool
}

// DB is an open database, or the part of one that a client sees. See For.
type DB struct {
	*shared
	limit   schema.Limit
	queries *query.Runner
}

// shared is the same for all clients.
type shared struct {
	// whole has no limit.
	whole   *DB
	store   *storage.Store
	watches *watch.Hub
	relays  *origin.Origin
	tokens  *registry[*Pass]
	views   *registry[*view]
	goals   *registry[Goal]
	alerts  *registry[*alert.Rule]
	passes  passes
	// viewsBell rings when they have changed.
	viewsBell bell.Bell
	// alerting is the rules as they last were, and what they run on.
	alerting *alert.Rules
	// declaring is held while the scheduler is told of the goals. goalTables has what they read then, or nil for none.
	declaring    sync.Mutex
	goalTables   map[string]*schema.Table
	queryTimeout time.Duration
	alone        bool
	opened       time.Time
	gates        gates
	limits       Limits
	late         rowCounts[LateKind]
	superseded   rowCounts[string]
	// cutOff is when all sources were last seen to be out of contact, in microseconds.
	cutOff atomic.Int64
	// These spare the senders of metrics rows that are stored.
	knownSeries, knownMetadata knownRows
	shards                     shards
	// warned has the warnings that are given only once.
	warned sync.Map
	// held is what the uploads in progress have taken of Limits.HeldBytes.
	held pace.Each[atomic.Int64]
	// redoing gives turns to the uploads that Collect has to fill again and again.
	redoing *semaphore.Weighted
	// decoding has the bytes of the collectors' bodies that are being decoded.
	decoding pace.Each[*semaphore.Weighted]

	// expiring is shared by the pipeline's calls to expire, so that Close can keep them from the engine.
	expiring sync.RWMutex

	stop      context.CancelFunc
	following sync.WaitGroup
}

// Open opens the database in a directory, and makes it if need be.
func Open(ctx context.Context, dir string, options Options) (*DB, error) {
	s, err := cmp.Or[storage.Backend](options.Backend, local.Backend{}).Open(ctx, dir, options.Store)
	if err != nil {
		return nil, err
	}
	options.Query.Log = options.Store.Log
	queries, err := query.NewRunner(s, options.Query)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	db := &DB{queries: queries, shared: &shared{
		store: s, queryTimeout: cmp.Or(options.QueryTimeout, DefaultQueryTimeout),
		alone: options.Alone, limits: options.Limits.orDefaults(), redoing: semaphore.NewWeighted(1),
	}}
	for i := range db.decoding {
		db.decoding[i] = semaphore.NewWeighted(maxDecodingBytes)
	}
	db.whole = db
	options.Watch.Timeout, options.Watch.Log = db.queryTimeout, options.Store.Log
	db.watches = watch.NewHub(s, queries, options.Watch)
	db.relays = origin.New(db.watches, db.watches.Log)
	db.gates.store, db.gates.byTable = s, map[schema.TableID]*gate{}
	db.tokens, db.views = db.newTokens(options.AdminToken), db.newViews()
	db.goals, db.alerts = db.newGoals(), db.newAlerts()
	db.alerting = &alert.Rules{Store: s, Queries: queries, Log: db.watches.Log, CatchUp: db.CatchUp}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	db.stop = stop
	err = errors.Join(db.tokens.load(ctx), db.views.load(ctx), db.goals.load(ctx), db.alerts.load(ctx))
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	// A full disk or a damaged file must not keep the rest from being served.
	if err := errors.Join(db.splitRecency(ctx), db.countRejects(ctx)); err != nil {
		db.watches.Log.Error("data of format 1 could not be brought up to date; the next start tries again",
			"error", err)
	}
	s.SetExpirer(db.expire)
	db.following.Go(func() { db.followOthers(life) })
	db.following.Go(func() { db.keepExpiring(life) })
	if db.opened = db.Now(); !db.alone {
		db.following.Go(func() { db.keepEndingSources(life) })
		db.following.Go(func() { db.keepForgetting(life) })
		db.following.Go(func() { db.keepMaterializing(life) })
	}
	if options.PublishEvery > 0 {
		db.following.Go(func() { db.keepPublishing(life, options.PublishEvery) })
	}
	return db, nil
}

// Close waits until every Result is closed, and closes the database.
func (db *DB) Close() error {
	db.stop()
	db.following.Wait()
	db.expiring.Lock()
	defer db.expiring.Unlock()
	db.watches.Close()
	db.relays.Wait()
	for _, v := range db.views.list() {
		v.close()
	}
	db.queries.Close()
	return db.store.Close()
}

// Health returns why the database can acknowledge nothing until somebody steps in, or nil.
func (db *DB) Health() error { return db.store.Health() }

// CacheLost is the store's.
func (db *DB) CacheLost() <-chan struct{} { return db.store.CacheLost() }

// Meters is the store's.
func (db *DB) Meters() []storage.Meter { return db.store.Meters() }

// Pipeline controls when the pipeline works.
func (db *DB) Pipeline() *storage.Pipeline { return db.store.Pipeline() }

// Table returns a table's current definition.
func (db *DB) Table(name string) (*schema.Table, error) {
	if t := db.Tables().ByName(name); t != nil {
		return t, nil
	}
	return nil, db.errNoTable(name)
}

func (db *DB) errNoTable(name string) error {
	if db.metricsView(name) != nil {
		return refusal.Errorf(refusal.NotFound, "metrics is a view, which can only be selected from; "+
			"its rows are in the table samples, and their labels in series")
	}
	if db.isView(name) {
		return refusal.Errorf(refusal.NotFound, "%s is a view, which can only be selected from",
			refusal.Excerpt(name))
	}
	return refusal.Errorf(refusal.NotFound, "there is no table %s", refusal.Excerpt(name))
}

// Tables returns the current definitions.
func (db *DB) Tables() schema.Tables { return db.store.Head().Tables.Within(db.limit) }

// Position returns a stream's last numbered upload, with Batch 0 if it has none.
func (db *DB) Position(source, stream string) recency.Position {
	return db.store.Head().Sources.Position(source, stream)
}

// PositionFor is Position among the streams of a token.
func (db *DB) PositionFor(by access.Grant, source, stream string) recency.Position {
	return db.Position(recency.PositionKey(by.Sources, source, stream))
}

// Now reads the database's clock.
func (db *DB) Now() time.Time { return db.store.Now() }

// Seq returns the number of the latest upload.
func (db *DB) Seq() schema.Seq { return db.store.Head().Seq }
