package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// Purged says what a purge has done.
type Purged struct {
	// Seq is the upload before which all that was deleted is gone.
	Seq int64 `json:"seq"`
	// Rejects counts those of the table whose contents were removed.
	Rejects int64 `json:"rejects"`
	// Unreached says, in words, where the rows may still be.
	Unreached []string `json:"unreached"`
}

// Purge returns once no file of the database has a row that was deleted from a table.
// With dropped, it is for a table that is gone.
func (c *Client) Purge(ctx context.Context, table string, dropped bool) (Purged, error) {
	options := url.Values{"dropped": {strconv.FormatBool(dropped)}}
	return call[Purged](ctx, c, http.MethodPost, "/v1/tables/"+url.PathEscape(table)+"/purge", options, nil)
}
