package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
)

// Progressive yields ever fresher answers to a query: first from the cheapest snapshot, and last a fresh one.
// Each is valid until the next. Leaving the loop cancels the rest. MaxStaleness limits them only if it is set.
func (c *Client) Progressive(ctx context.Context, q Query) iter.Seq2[*Rows, error] {
	q.progressive = true
	return func(yield func(*Rows, error) bool) {
		body, err := c.sendJSON(ctx, http.MethodPost, queryPath, nil, q)
		if err != nil {
			yield(nil, err)
			return
		}
		defer body.Close() //nolint:errcheck // nothing was written
		for decoder := json.NewDecoder(body); ; {
			r := &Rows{body: http.NoBody, decoder: decoder}
			_, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				return
			}
			if err = r.begin(err); err != nil {
				yield(nil, err)
				return
			}
			if !yield(r, nil) {
				return
			}
			if _, err := r.Summary(); err != nil {
				yield(nil, err)
				return
			}
		}
	}
}
