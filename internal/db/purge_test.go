package db_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage/bucket"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// marker sorts last, so that it bounds its files, and shares no start with a word before it in a text index.
const marker = "zq7marker4erase9me"

// spellings has the forms in which the formats could hold it.
func spellings() [][]byte {
	all := [][]byte{[]byte(marker), []byte(hex.EncodeToString([]byte(marker)))}
	for shift := range 3 {
		all = append(all, []byte(base64.StdEncoding.EncodeToString([]byte(marker[shift:shift+12]))))
	}
	return all
}

// holdsMarker looks at a file's bytes, and at the values in the pages of one that is Parquet.
func holdsMarker(data []byte) (bool, error) {
	has := func(data []byte) bool {
		return slices.ContainsFunc(spellings(), func(spelled []byte) bool { return bytes.Contains(data, spelled) })
	}
	if has(data) || !bytes.HasSuffix(data, []byte("PAR1")) {
		return has(data), nil
	}
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return false, err
	}
	reader, rows := parquet.NewReader(file), make([]parquet.Row, 1)
	for {
		n, err := reader.ReadRows(rows)
		if n > 0 && slices.ContainsFunc(rows[0], func(v parquet.Value) bool {
			return v.Kind() == parquet.ByteArray && has(v.ByteArray())
		}) {
			return true, nil
		}
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
}

// holders lists the files of all the test's processes, and the objects of its cluster, that hold the marker.
func (h *harness) holders() (names []string) {
	look := func(name string, data []byte, err error) {
		if errors.Is(err, fs.ErrNotExist) {
			return
		}
		h.Must(err)
		held, err := holdsMarker(data)
		if h.Must(err); held {
			names = append(names, name)
		}
	}
	h.Must(filepath.WalkDir(filepath.Dir(filepath.Dir(h.Dir)), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, err := os.ReadFile(path)
			look(path, data, err)
		}
		return nil
	}))
	if h.Peer == nil {
		return names
	}
	objects, err := bucket.Open(h.T.Context(), h.Cluster().Store)
	h.Must(err)
	defer objects.Close()
	for name, err := range objects.List(h.T.Context(), "") {
		h.Must(err)
		if object, err := objects.Get(h.T.Context(), name); !errors.Is(err, fs.ErrNotExist) {
			h.Must(err)
			data, err := io.ReadAll(object)
			look("the bucket's "+name, data, errors.Join(err, object.Close()))
		}
	}
	return names
}

func TestPurgeLeavesNoByteOfWhatWasDeleted(t *testing.T) {
	dbtest.Parallel(t)
	const columns = "(host TEXT, who TEXT, note TEXT, doc JSON, seen TIMESTAMPTZ"
	tables := map[string]string{
		"log":     ") WITH (source = 'host', time = 'seen', text = 'note')",
		"ordered": ") WITH (order = 'who')",
		"keyed":   ", PRIMARY KEY (who)) WITH (source = 'host', time = 'seen', text = 'note')",
		"windows": ", PRIMARY KEY (who, seen)) WITH (source = 'host', time = 'seen')",
		"narrow":  ") WITH (source = 'host', time = 'seen', text = 'note')",
		"emptied": ", PRIMARY KEY (who))",
		"dropped": ")",
	}
	var options db.Options
	if dbtest.Backends != nil {
		options.PublishEvery = time.Hour
	}
	h := open(t, options, "CREATE TABLE other (n BIGINT)")
	fill := func(table string, round int) {
		var rows strings.Builder
		for i := range 200 {
			who := fmt.Sprint("person", i)
			if i%50 == 0 {
				who = fmt.Sprint(marker, i)
			}
			note := who
			if table == "narrow" {
				who = "anybody"
			}
			fmt.Fprintf(&rows, `{"host": "a", "who": %q, "note": "from %s", "doc": {"by": %[1]q}, `+
				`"seen": "2006-03-15T10:0%[3]d:00Z"}`+"\n", who, note, round)
		}
		rows.WriteString(`{"host": "a", "who": "x", "seen": "` + marker + `"}`)
		h.Send(db.UploadOptions{Quarantine: true}, table, rows.String())
	}
	for table, rest := range tables {
		h.Run("CREATE TABLE " + table + " " + columns + rest)
	}
	// Its rows are at every stage.
	for round, stage := range []manifest.Stage{manifest.Authority, manifest.Sorted, manifest.Unsorted} {
		for table := range tables {
			fill(table, round)
		}
		if stage != manifest.Unsorted {
			h.Flush(stage)
		}
		if h.Peer != nil && round == 0 {
			_, err := h.Purge(t.Context(), "other", false) // which publishes them
			h.Must(err)
		}
		h.Run("SELECT count(*) FROM log WHERE who LIKE '" + marker + "%' OR length(note) = 1")
	}
	h.Reopen()
	before := strings.Join(h.holders(), " ")
	for _, kind := range []string{"/tables/", map[bool]string{true: "catalog", false: "bucket's log/"}[h.Peer == nil]} {
		if !strings.Contains(before, kind) {
			t.Errorf("the search does not find the marker in %s, but only in %s", kind, before)
		}
	}

	h.Run("DELETE FROM log WHERE starts_with(who, '"+marker+"')", "DELETE FROM keyed WHERE who > 'z'",
		"DELETE FROM windows WHERE who > 'z'", "UPDATE ordered SET who = '', note = '', doc = NULL WHERE who > 'z'",
		"ALTER TABLE narrow DROP COLUMN note", "TRUNCATE emptied", "DROP TABLE dropped")
	stop := make(chan struct{})
	var uploading sync.WaitGroup
	uploading.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(5 * time.Millisecond):
				h.Send(db.UploadOptions{}, "other", "n\n1")
			}
		}
	})
	for table := range tables {
		purged, err := h.Purge(t.Context(), table, table == "dropped")
		if h.Must(err); purged.Rejects != 3 {
			t.Errorf("the purge of %s has emptied %d rejects", table, purged.Rejects)
		}
	}
	close(stop)
	uploading.Wait()
	if left := h.holders(); left != nil {
		t.Errorf("the marker is still in %v", left)
	}
	h.Reopen()
	h.WantRows("SELECT (SELECT count(*) FROM log WHERE matches(note, 'from')), (SELECT count(*) FROM ordered), "+
		"(SELECT count(*) FROM keyed), (SELECT count(*) FROM narrow), (SELECT count(*) FROM hitherto.rejects)",
		"[588,600,196,600,21]")
	h.WantRows("SELECT action FROM hitherto.audit WHERE name = 'log' ORDER BY seq",
		`["CREATE TABLE"] ["DELETE"] ["PURGE"]`)
	// A delayed report does not bring the row back.
	if fill("keyed", 3); h.Query("FROM keyed WHERE who > 'z'").Rows != nil {
		t.Error("the delete is forgotten")
	}
}

func TestPurgeForgetsHabitsUnderAnEarlierName(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE old (who TEXT)")
	for range 3 {
		h.Run("SELECT count(*) FROM old WHERE who = '" + marker + "'")
	}
	h.Reopen()
	if h.Peer == nil && h.holders() == nil {
		t.Error("no habit was stored")
	}
	h.Run("ALTER TABLE old RENAME TO new")
	_, err := h.Purge(t.Context(), "new", false)
	if h.Must(err); h.holders() != nil {
		t.Errorf("the marker is still in %v", h.holders())
	}
}

func TestPurgeWaitsForThoseWhoStillRead(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (who TEXT)", "INSERT INTO t VALUES ('"+marker+"')")
	_, err := h.Purge(t.Context(), "u", false)
	h.WantRefusal(err, refusal.NotFound, "no table")
	_, err = h.Purge(t.Context(), "t", true)
	h.WantRefusal(err, refusal.BadRequest, "not been dropped")
	h.Run("CREATE TABLE old (n BIGINT)", "ALTER TABLE old RENAME TO new", "CREATE VIEW v AS FROM t")
	_, err = h.Purge(t.Context(), "old", false)
	h.WantRefusal(err, refusal.NotFound, "purge new")
	_, err = h.Purge(t.Context(), "v", false)
	h.WantRefusal(err, refusal.NotFound, "the tables that it reads")

	reader := h.Begin(access.Grant{})
	defer reader.Close()
	reader.KeepSnapshot(true)
	inTransaction(t, reader, "FROM t")
	h.Run("DELETE FROM t")
	ended := make(chan error, 1)
	go func() {
		_, err := h.Purge(t.Context(), "t", false)
		ended <- err
	}()
	eventually(t, func() error {
		if a, err := h.Try(query.Request{SQL: "FROM hitherto.storage WHERE table_name = 't'"}); len(a.Rows) > 0 {
			return errors.Join(err, errors.New("the table is not folded"))
		}
		return nil
	})
	got := inTransaction(t, reader, "FROM t")
	if len(ended) > 0 || !strings.Contains(got, marker) {
		t.Errorf("the purge has not waited for a transaction, which now sees %s", got)
	}
	reader.Close()
	if h.Must(<-ended); h.holders() != nil {
		t.Errorf("the marker is still in %v", h.holders())
	}
}
