//go:build unix && cgo

package agent_test

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/local"
)

// backup takes one of the running server, and returns the function that puts it back.
func (s *site) backup() (restore func()) {
	body, err := s.client.Backup(s.Context())
	s.must(err)
	backup, err := io.ReadAll(body)
	s.must(err)
	s.must(body.Close())
	return func() {
		s.closed(func() {
			s.must(os.RemoveAll(s.at("data")))
			_, err := local.Restore(s.Context(), bytes.NewReader(backup), s.at("data"), storage.Options{})
			s.must(err)
		})
	}
}

func TestEveryInputMendsARestoredServer(t *testing.T) {
	const inputs = `
- {tail: '*.log', format: json, table: app}
- {scan: docs, every: 100ms}
- {exec: cat disks.json, format: json, table: disks, key: n}`
	for _, when := range []string{"running", "stopped", "before its first upload"} {
		t.Run(when, func(t *testing.T) {
			m := newSite(t).machine(inputs)
			m.append("app.log", numbers(1, 5))
			m.append("gone.log", numbers(6, 6))
			m.write("docs/kept", "1")
			m.write("docs/changed", "1")
			m.write("docs/removed", "1")
			m.write("disks.json", numbers(1, 2))
			restore, stop := m.backup(), m.start()
			if m.caughtUp(); when != "before its first upload" {
				restore = m.backup()
			} else {
				m.append("app.log", numbers(6, 6))
			}

			m.append("app.log", numbers(7, 8))
			m.append("gone.log", numbers(100, 100))
			m.write("docs/changed", "22")
			m.write("docs/added", "333")
			m.must(os.Remove(m.at("docs/removed")))
			m.write("disks.json", numbers(2, 3))
			m.caughtUp()
			m.must(os.Remove(m.at("gone.log")))
			m.caughtUp()

			if when == "stopped" {
				stop()
				restore()
				m.want("SELECT max(n) FROM app", "6")
				m.start()
			} else {
				restore()
			}
			// Once it vouches for the present, all must be back.
			m.caughtUp()
			m.wantNumbers(8)
			m.want("SELECT parse_filename(path), size FROM files ORDER BY 1", "added,3 changed,2 kept,1")
			m.want("SELECT n FROM disks ORDER BY n", "2 3")
			m.want("SELECT count(*) FROM hitherto.rejects WHERE error LIKE 'possible gap:%backup%'", "1")
			if when != "before its first upload" {
				m.want("SELECT parse_filename(file), byte_offset FROM hitherto.rejects WHERE error LIKE 'gap%'",
					"gone.log,9")
			}
		})
	}
}
