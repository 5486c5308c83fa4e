package client

import (
	"context"
	"io"
	"net/http"
)

// Backup returns an archive of every upload acknowledged so far, for hitherto restore.
// It is whole only if it is read to its end with no error. Close it after use.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return c.sendJSON(ctx, http.MethodGet, "/v1/backup", nil, nil)
}
