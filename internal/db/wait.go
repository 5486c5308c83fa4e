package db

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// After an analysis, a waiting query rests this many times as long. So a flood of uploads does not keep it busy.
const waitingPause = 4

// execWhenComplete runs a query once its report says what the request waits for, or the timeout has passed.
// It holds no snapshot and no session while it waits.
func (tx *Transaction) execWhenComplete(
	ctx context.Context, s statement.Statement, request query.Request, timeout time.Duration,
) (*Result, error) {
	db, first := tx.db, time.Now()
	if request.WaitFinal {
		request.Now = cmp.Or(request.Now, first)
	}
	try := func(request query.Request) (*Result, error) {
		waited := time.Since(first)
		result, err := tx.exec(ctx, s, request, timeout)
		if err == nil {
			result.Waited = waited
		}
		return result, err
	}
	waiting, stopWaiting := context.WithTimeout(ctx, timeout)
	defer stopWaiting()
	if db.alone || tx.pin.Held() || request.AsOf != nil {
		stopWaiting()
	}
	attempt := request
	attempt.AllowIncomplete = false
	for {
		began := time.Now()
		result, err := try(attempt)
		incomplete, ok := errors.AsType[*query.IncompleteError](err)
		if !ok {
			return result, err
		}
		// No source will send those again, so only a person can end this wait.
		rejected := incomplete.Report.Rejected > 0
		if rejected && attempt.MaxStaleness == 0 {
			return try(request)
		}
		// What the sources send from now on is only in a fresh snapshot, and there the rejects may be gone.
		if attempt.MaxStaleness, request.MaxStaleness = 0, 0; rejected {
			continue
		}
		rested := time.After(waitingPause * time.Since(began))
		err = db.queries.Await(waiting, incomplete)
		if err != nil && waiting.Err() == nil {
			return nil, err
		}
		select {
		case <-rested:
		case <-waiting.Done():
		}
		if waiting.Err() != nil {
			return try(request)
		}
	}
}
