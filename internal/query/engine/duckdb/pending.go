package duckdb

import (
	"errors"
	"net/rpc"
	"time"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
)

// While other threads have all of a query's tasks, its own looks for more this often, and so many times in a row.
const (
	taskPoll     = 100 * time.Microsecond
	maxTaskPolls = 200
)

// turnLength is how long a query works before it waits for leave to go on, which it has asked for meanwhile.
const turnLength = 3 * time.Millisecond

// turns are those of a query that gives way to others.
type turns struct {
	loan  int64
	asked time.Time
	call  *rpc.Call
}

func (t *turns) await() {
	if t.call != nil {
		if time.Since(t.asked) < turnLength {
			return
		}
		<-t.call.Done // it fails only once the query has been abandoned
	}
	t.asked, t.call = time.Now(), server.Go(protocol.TurnCall, t.loan, &struct{}{}, nil)
}

// execute runs a prepared query as far as its first rows.
func (r *result) execute(turnsLoan int64) error {
	if turnsLoan == 0 {
		if capi.ExecutePreparedStreaming(r.statement, &r.handle) == capi.StateError {
			return errors.New(capi.ResultError(&r.handle))
		}
		return nil
	}
	var pending capi.PendingResult
	defer capi.DestroyPending(&pending)
	turns := turns{loan: turnsLoan}
	turns.await()
	if capi.PendingPreparedStreaming(r.statement, &pending) == capi.StateError {
		return errors.New(capi.PendingError(pending))
	}
	for polls := 0; polls < maxTaskPolls; turns.await() {
		switch state := capi.PendingExecuteTask(pending); {
		case state == capi.PendingStateError && capi.PendingError(pending) != "":
			return errors.New(capi.PendingError(pending))
		case state == capi.PendingStateResultNotReady:
			polls = 0
		// An error with no text is a state that the C API has no name for.
		case state == capi.PendingStateNoTasksAvailable || state == capi.PendingStateError:
			polls++
			time.Sleep(taskPoll)
		default:
			polls = maxTaskPolls
		}
	}
	if capi.ExecutePending(pending, &r.handle) == capi.StateError {
		return errors.New(capi.ResultError(&r.handle))
	}
	return nil
}
