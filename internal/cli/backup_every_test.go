package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/backup/repository"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// backupServer numbers its backups from 1, and cuts off one of them.
type backupServer struct {
	began  time.Time
	asked  []time.Duration
	cutOff int
}

func (s *backupServer) RoundTrip(*http.Request) (*http.Response, error) {
	s.asked = append(s.asked, time.Since(s.began))
	var body bytes.Buffer
	w, err := backup.NewWriter(&body, backup.Contents{
		Seq: schema.Seq(len(s.asked)), Taken: time.Now(), Manifest: &manifest.Manifest{Tables: schema.NewTables()},
	})
	if err == nil && len(s.asked) != s.cutOff {
		err = w.Finish()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(&body)}, err
}

func TestBackupEveryGoesOnAfterAFailureButTheFirst(t *testing.T) {
	for cutOff, want := range map[int]string{
		1: "asked at [0s], kept [], failed true",
		3: "asked at [0s 1h0m0s 2h0m0s 2h1m0s 3h1m0s], kept [4 5], failed false",
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Hour)
			defer cancel()
			server, place := &backupServer{began: time.Now(), cutOff: cutOff}, t.TempDir()
			c := &client.Client{Server: "http://127.0.0.1", HTTP: &http.Client{Transport: server}}
			failure := backupPlan{every: time.Hour, keep: 90 * time.Minute}.follow(ctx, c, place)

			r, err := repository.Open(t.Context(), place)
			entries, listErr := r.Backups(t.Context())
			if err := errors.Join(err, listErr); err != nil {
				t.Fatal(err)
			}
			var kept []schema.Seq
			for _, e := range entries {
				kept = append(kept, e.Seq)
			}
			got := fmt.Sprintf("asked at %v, kept %v, failed %v", server.asked, kept, failure != nil)
			if got != want {
				t.Errorf("got %s (%v)\nwant %s", got, failure, want)
			}
		})
	}
}
