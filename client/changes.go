package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

// Following asks for a table's changes. Only Table is required.
type Following struct {
	Table string
	// Since is where to start: the Seq of the last Changes that were taken in, "0" for a reader who has no rows yet,
	// a time in RFC 3339, or a time ago such as "-10m". The default is the present.
	Since string
	// Where is a condition in SQL that a change must meet.
	Where string
	// Report and List are as in a Query.
	Report string
	List   int
	// Lost, if it is set, is told when the connection breaks. The client then tries again, and misses nothing.
	Lost func(error)
}

// Changes are all those of some uploads, in the order in which to apply them. There may be none.
type Changes struct {
	// Columns are those of the rows, but for _op and _seq.
	Columns []Column
	Rows    []Change
	// Seq is the last of the uploads. Store it together with their effects, and go on from it.
	Seq int64
	// Report is that on the table's sources as of Seq. It is nil if it is as the last, or the reader is still behind.
	Report *Report
}

// Change is a row that an upload has written or taken away.
type Change struct {
	// Op is "upsert" in a table with a key, "insert" in one with none, or "delete".
	Op  string
	Seq int64
	// Row has the cells by their columns' names. A delete from a table with a key may have only that.
	Row map[string]json.RawMessage
}

// Follow yields a table's changes as they come, each once, until ctx ends or there is an error.
// That has the code "gone" if some can no longer be had: the reader must then read the table again.
func (c *Client) Follow(ctx context.Context, f Following) iter.Seq2[Changes, error] {
	return func(yield func(Changes, error) bool) {
		backoff, reached := retry.Backoff{Limit: maxBackoff}, false
		for {
			events, err := c.openChanges(ctx, f)
			if err == nil {
				reached, err = true, readChanges(events, func(changes Changes) bool {
					f.Since = strconv.FormatInt(changes.Seq, 10)
					backoff.Reset()
					return yield(changes, nil)
				})
			}
			if err == nil {
				return
			}
			// Any start but a seq would be another one by now.
			_, notSeq := strconv.ParseUint(f.Since, 10, 63)
			again := reached && notSeq == nil && mayPass(err) && ctx.Err() == nil
			if again && f.Lost != nil {
				f.Lost(err)
			}
			if !again || backoff.Wait(ctx, 0) != nil {
				yield(Changes{}, cmp.Or(context.Cause(ctx), err))
				return
			}
		}
	}
}

// mayPass reports whether the same request may succeed later.
func mayPass(err error) bool {
	refused, answered := errors.AsType[*Error](err)
	return !answered || away(err) || refused.Code == "unavailable" || refused.Code == "overloaded"
}

func (c *Client) openChanges(ctx context.Context, f Following) (*wire.Events, error) {
	params := url.Values{"since": {f.Since}, "where": {f.Where}, "report": {f.Report}}
	if f.List != 0 {
		params.Set("list", strconv.Itoa(f.List))
	}
	body, err := c.sendJSON(ctx, http.MethodGet, "/v1/tables/"+segment(f.Table)+"/changes", params, nil)
	if err != nil {
		return nil, err
	}
	return wire.ReadEvents(body, wire.WatchPatience), nil
}

// readChanges returns nil when take reports false.
func readChanges(events *wire.Events, take func(Changes) bool) error {
	defer events.Close()
	for next := (Changes{}); ; {
		name, data, err := events.Next()
		if err != nil {
			return err
		}
		if err := next.read(name, data); err != nil {
			return err
		}
		if name != "position" {
			continue
		}
		if !take(next) {
			return nil
		}
		next = Changes{Columns: next.Columns}
	}
}

// read takes in an event.
func (c *Changes) read(name string, data []byte) (err error) {
	switch name {
	case "columns":
		var columns []Column
		if err = json.Unmarshal(data, &columns); len(columns) > 2 {
			c.Columns = columns[:len(columns)-2]
		}
	case "change":
		var change Change
		err = json.Unmarshal(data, &change.Row)
		err = errors.Join(err,
			json.Unmarshal(change.Row["_op"], &change.Op), json.Unmarshal(change.Row["_seq"], &change.Seq))
		delete(change.Row, "_op")
		delete(change.Row, "_seq")
		c.Rows = append(c.Rows, change)
	case "position":
		err = json.Unmarshal(data, c)
	case "error":
		failure := &Error{Status: http.StatusOK}
		if err = json.Unmarshal(data, failure); err == nil {
			return failure
		}
	}
	if err != nil {
		return fmt.Errorf("read a %s event: %w", name, err)
	}
	return nil
}
