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

// BackupWithout is Backup for one who has some of the table files, by their names. The archive only lists those.
func (c *Client) BackupWithout(ctx context.Context, files []string) (io.ReadCloser, error) {
	return c.sendJSON(ctx, http.MethodPost, "/v1/backup", nil, map[string][]string{"without": files})
}
