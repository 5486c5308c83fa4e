package httpapi

import (
	"net/http"
	"time"
)

func (a *api) backup(w http.ResponseWriter, r *http.Request) (any, error) {
	var sent struct {
		Without []string `json:"without"`
	}
	if r.Method == http.MethodPost {
		if err := readJSON(w, r, &sent); err != nil {
			return nil, err
		}
	}
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("Cache-Control", "no-store")
	out := &backupWriter{w: w}
	err := a.db.Backup(r.Context(), out, sent.Without...)
	if err == nil || !out.started {
		return nil, err
	}
	a.log.Error("a backup failed", "error", err)
	// The archive says why. The connection is broken too, for a client that does not look into it.
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

type backupWriter struct {
	w       http.ResponseWriter
	started bool
}

func (b *backupWriter) Write(p []byte) (int, error) {
	b.started = true
	_ = http.NewResponseController(b.w).SetWriteDeadline(time.Now().Add(stallTime)) // not every writer has deadlines
	return b.w.Write(p)
}
