package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const maxAttempts = 30

func isRefusal(err error, code refusal.Code) bool {
	refused, ok := errors.AsType[*client.Error](err)
	return ok && refused.Code == string(code)
}

// isFromOlderServer goes by the words of the refusal, since a version may be only a commit's name.
func isFromOlderServer(err error) bool {
	return isRefusal(err, refusal.BadRequest) && strings.HasPrefix(err.Error(), "unknown URL parameter")
}

// upload sends a batch that leaves recency alone, until the server stores or refuses it.
func (l *loader) upload(ctx context.Context, u client.Upload) error {
	u.Source, u.KeepRecency, u.TableIDs, u.Priority = l.Source, true, l.tableIDs(), l.Priority
	if u.Undelete = true; l.DerivesRows() {
		u.Wins = client.LaterUpload
	}
	backoff := retry.Backoff{Limit: time.Second}
	for attempt := 1; ; attempt++ {
		receipt, err := l.client.Upload(ctx, u)
		if err == nil {
			l.totals.Late += receipt.Late
			l.totals.Superseded += receipt.Superseded
			return nil
		}
		if isFromOlderServer(err) {
			return fmt.Errorf("%w\nThe server is older than this command. Upgrade it, and then load again", err)
		}
		delay, behind := time.Duration(0), false
		if refused, ok := errors.AsType[*client.Error](err); ok {
			// A server that is behind will catch up, however long that takes.
			delay, behind = refused.RetryAfter, refused.Status == http.StatusTooManyRequests
		} else if _, lost := errors.AsType[*url.Error](err); lost {
			delay = time.Second
		}
		if delay == 0 || attempt >= maxAttempts && !behind || ctx.Err() != nil {
			return fmt.Errorf("%w\n%s", err, l.resumeAdvice())
		}
		if attempt == 1 {
			l.console.Note(fmt.Sprintf("%v; trying again", err))
		}
		if err := backoff.Wait(ctx, delay); err != nil {
			return err
		}
	}
}

// vouch sends the last batch, which moves the recency of the sources in these tables. Rows need not
// be in time order, within a file or among files, so no earlier batch could.
func (l *loader) vouch(ctx context.Context, latest ingest.Latest) error {
	var files []string
	for _, f := range l.files {
		files = append(files, l.contentStream(l.fileKey(f, f.digest)...))
	}
	for _, t := range l.tables[1:] {
		files = append(files, fmt.Sprint(t.ID))
	}
	// To load the same files again says nothing new, though in a table with no time it would vouch for a later instant.
	stream := l.contentStream(files...)
	position, err := l.client.Stream(ctx, l.Source, stream)
	if err != nil || position.Batch > 0 && l.totals.Earlier == l.totals.Read || len(latest) == 0 {
		return err
	}
	var rows []byte
	for _, source := range slices.Sorted(maps.Keys(latest)) {
		for _, t := range l.tables {
			through := *latest[source]
			if l.tables[0].Time == schema.None {
				through = schema.TimeValue(l.began)
			}
			rows = schema.AppendJSONString(append(rows, `{"source":`...), source)
			rows = schema.AppendJSONString(append(rows, `,"table_name":`...), t.Name)
			rows = append(through.AppendJSON(append(rows, `,"basis":"assumed","through":`...)), "}\n"...)
		}
	}
	part := client.Part{Table: "_through", Format: client.NDJSON, Body: bytes.NewReader(rows)}
	err = l.upload(ctx, client.Upload{
		Parts: []client.Part{part}, Stream: stream, Batch: position.Batch + 1,
		State: encodeState(markState{stateVersion, l.tableIDs(), true}),
	})
	if isRefusal(err, refusal.WrongBatch) {
		return nil // another load of these files has just done so
	}
	return err
}
