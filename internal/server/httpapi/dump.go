package httpapi

import (
	"bufio"
	"context"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/script"
)

// dump sends a part for each file, and a last one that says how it went.
func (a *api) dump(w http.ResponseWriter, r *http.Request, sent client.DumpRequest) (any, error) {
	write := map[client.DumpFormat]func(context.Context, *db.Dump, *multipart.Writer) (int64, error){
		client.DumpSQL: dumpScript, client.DumpParquet: dumpFiles,
	}[sent.Format]
	if write == nil {
		return nil, badRequest("the field format must be sql or parquet")
	}
	d, err := a.db.Dump(r.Context(), grantOf(r), sent.Names)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	body := bufio.NewWriterSize(&backupWriter{w: w}, heldBytes)
	parts := multipart.NewWriter(body)
	w.Header().Set("Content-Type", "multipart/mixed; boundary="+parts.Boundary())
	w.Header().Set("Cache-Control", "no-store")
	outcome := client.Dumped{Snapshot: d.Snapshot.Public(), Tables: len(d.Tables), Views: len(d.Views)}
	if outcome.Rows, err = write(r.Context(), d, parts); err != nil {
		outcome.Error = new(a.describe(r, err))
	}
	writeJSON(newPart(parts, "application/json", ""), outcome)
	_, _ = parts.Close(), body.Flush() // a client that has left needs no reply
	return nil, nil
}

// newPart takes the name of a file, or "".
func newPart(parts *multipart.Writer, contentType, name string) io.Writer {
	header := textproto.MIMEHeader{"Content-Type": {contentType}}
	if name != "" {
		header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	part, err := parts.CreatePart(header)
	if err != nil {
		panic(http.ErrAbortHandler) // the client has left
	}
	return part
}

const sqlType = "application/sql"

func dumpScript(ctx context.Context, d *db.Dump, parts *multipart.Writer) (int64, error) {
	return script.Write(ctx, newPart(parts, sqlType, "dump.sql"), d)
}

// dumpFiles sends the definitions last, since load goes by them: without them, it takes none of the files.
func dumpFiles(ctx context.Context, d *db.Dump, parts *multipart.Writer) (total int64, _ error) {
	for _, t := range d.Tables {
		rows, err := dumpTable(ctx, d, t, parts)
		if total += rows; err != nil {
			return total, err
		}
	}
	_, err := io.WriteString(newPart(parts, sqlType, client.DumpDefinitions), script.Definitions(d))
	return total, err
}

func dumpTable(ctx context.Context, d *db.Dump, t *schema.Table, parts *multipart.Writer) (int64, error) {
	began := time.Now()
	result, err := d.Rows(ctx, t)
	if err != nil {
		return 0, err
	}
	defer result.Close()
	return writeFile(newPart(parts, string(client.Parquet), client.DumpFile(t.Name)), client.Parquet, result, began)
}
