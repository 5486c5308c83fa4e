//go:build unix && cgo

package agent_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/local"
)

func TestRestoreIsNoticedThoughBatchNumbersAgree(t *testing.T) {
	m := newSite(t).machine("\n- {tail: '*.log', format: json, table: app}")
	m.append("app.log", numbers(1, 2))
	m.start()
	m.caughtUp()
	var backup bytes.Buffer
	m.must(m.database.Backup(t.Context(), &backup))
	m.append("app.log", numbers(3, 4))
	m.caughtUp()

	func() {
		m.serving.Lock()
		defer m.serving.Unlock()
		reached := m.database.Position("m1", "agent").Batch
		m.must(m.database.Close())
		m.must(os.RemoveAll(m.at("data")))
		_, err := local.Restore(t.Context(), &backup, m.at("data"), storage.Options{})
		m.must(err)
		m.open()
		// As if the backup were of another history, in which the stream had got as far.
		if m.database.Position("m1", "agent").Batch >= reached {
			t.Fatal("no batch was lost")
		}
		for batch := m.database.Position("m1", "agent").Batch + 1; batch <= reached; batch++ {
			u, err := m.database.NewUpload(db.UploadOptions{Source: "m1", Stream: "agent", Batch: batch})
			m.must(err)
			_, err = u.Commit(t.Context())
			u.Close()
			m.must(err)
		}
	}()
	m.append("app.log", numbers(5, 5))
	m.until(func() string { return m.rows("FROM app") }, func() bool { return m.rows("SELECT max(n) FROM app") == "5" })
	m.wantNumbers(5)
}
