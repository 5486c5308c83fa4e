package db

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	// A reader who is far behind gets about so many changes from each query, which may take pageTime with its reading.
	pageRows, pageTime = 250_000, 10 * time.Minute
	// One who has caught up is served at most every followPause, and for 1/followShare of the time.
	followPause, followShare = 20 * time.Millisecond, 4
	// While only other tables or the sources change, that is every idlePause.
	idlePause = time.Second
	// signOfLife is the longest that a reader is left without a page.
	signOfLife = 2 * time.Second
)

// Following asks for a table's changes, for as long as they come.
type Following struct {
	Table string
	// Since is where to start, or nil for the present.
	Since *storage.AsOf
	// Where is a condition in SQL, or "".
	Where  string
	Report report.Options
}

// Page is the changes up to an upload, in the order of their seqs, with each upload's deletes first.
// Its Answer is nil if it is only a sign of life. Its report holds only if it is Current.
type Page struct {
	*query.Answer
	Through schema.Seq
	Current bool
}

// Follow yields pages until ctx ends or there is an error. Each is valid until the next, and follows on from the last.
func (db *DB) Follow(ctx context.Context, by access.Grant, f Following) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		pages, taken := make(chan Page), make(chan struct{})
		var failure error
		go func() {
			defer close(pages)
			defer func() { // outside the request's goroutine, a fault would end the server
				if fault := recover(); fault != nil {
					failure = fmt.Errorf("following the changes failed: %v", fault)
				}
			}()
			failure = db.For(by).follow(ctx, by, f, func(page Page) {
				pages <- page
				<-taken
			})
		}()
		for wanted := true; ; {
			select {
			case page, more := <-pages:
				if !more {
					if wanted {
						yield(Page{}, cmp.Or(context.Cause(ctx), failure))
					}
					return
				}
				wanted = wanted && yield(page, nil)
				taken <- struct{}{}
			case <-time.After(signOfLife):
				wanted = wanted && yield(Page{}, nil)
			}
			if !wanted {
				cancel()
			}
		}
	}
}

// follow returns only with an error.
func (db *DB) follow(ctx context.Context, by access.Grant, f Following, give func(Page)) error {
	since, err := db.startOf(ctx, f.Since)
	for err == nil {
		began := time.Now()
		var result *Result
		var page Page
		if result, page, err = db.nextPage(ctx, by, f, since); err != nil {
			break
		}
		took := time.Since(began)
		give(page)
		result.Close()
		if since = page.Through; page.Current {
			err = db.awaitChanges(ctx, f.Table, since, max(followPause, (followShare-1)*took))
		}
	}
	return err
}

func (db *DB) startOf(ctx context.Context, since *storage.AsOf) (schema.Seq, error) {
	switch {
	case since == nil:
		return db.Seq(), nil
	case since.Time.IsZero():
		return since.Seq, nil
	}
	m, err := db.Find(ctx, *since)
	return m.Seq, err
}

func (db *DB) nextPage(ctx context.Context, by access.Grant, f Following, since schema.Seq) (*Result, Page, error) {
	t := db.Tables().ByName(f.Table)
	if t == nil {
		return nil, Page{}, db.errNoTable(f.Table)
	}
	through := db.store.PageOfChanges(t, since, pageRows)
	request := query.Request{
		Params: []schema.Value{schema.IntValue(int64(since)), schema.IntValue(int64(through))},
		Report: f.Report, Derived: true,
	}
	request.SQL = fmt.Sprintf("FROM changes(%s, $1, $2) AS %s", schema.QuoteText(t.Name), schema.QuoteName(t.Name))
	if f.Where != "" {
		request.SQL += " WHERE (" + f.Where + "\n)"
	}
	request.SQL += " ORDER BY _seq, _op"
	result, err := db.ExecAs(ctx, by, request, pageTime)
	if err != nil {
		return nil, Page{}, err
	}
	seq := result.Answer.Snapshot.Seq
	return result, Page{result.Answer, min(seq, through), seq <= through}, nil
}

// awaitChanges returns when it is worth asking for the changes after an upload.
func (db *DB) awaitChanges(ctx context.Context, table string, since schema.Seq, pause time.Duration) error {
	began := time.Now()
	for err := bell.Sleep(ctx, pause); err == nil; err = bell.Sleep(ctx, followPause) {
		idle, cancel := context.WithTimeout(ctx, idlePause)
		head, err := db.store.HeadAfter(idle, since)
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			// This fails if a cluster is out of reach, and the reader is better off with another server.
			if err := db.catchUp(ctx, time.Now(), idlePause); err != nil {
				return err
			}
			continue
		}
		t := head.Tables.ByName(table)
		if err != nil || t == nil || t.Version > since || db.store.Written(t) > since || time.Since(began) > idlePause {
			return err
		}
	}
	return context.Cause(ctx)
}

// Find returns the moment of the past that a query would have.
func (db *DB) Find(ctx context.Context, asOf storage.AsOf) (storage.Moment, error) {
	return db.queries.Find(ctx, asOf)
}
