package httpapi

import (
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/server/arrow"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// summaryKey is where a file's metadata has what follows the rows of an answer in JSON.
const summaryKey = "hitherto"

// export is a format of columns that a request has asked for.
type export struct {
	format client.ExportFormat
	// framed has the file sent as the first part of a multipart body, and how it went as the second.
	framed bool
}

// acceptedExport returns the request's favourite, unless that is JSON.
func acceptedExport(r *http.Request) (best export, ok bool) {
	most := 0.0
	for item := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		kind, params, _ := mime.ParseMediaType(item)
		quality, err := strconv.ParseFloat(params["q"], 64)
		if err != nil {
			quality = 1
		}
		e := export{format: client.ExportFormat(kind)}
		if kind == "multipart/mixed" {
			e = export{client.ExportFormat(params["type"]), true}
		}
		isExport := e.format == client.Arrow || e.format == client.Parquet
		if quality > most && (isExport || kind == "application/json") {
			best, ok, most = e, isExport, quality
		}
	}
	return best, ok
}

func (a *api) export(
	w http.ResponseWriter, r *http.Request, e export, request query.Request, timeout time.Duration, began time.Time,
) error {
	// A write must not be committed, and then answered with an error because its rows do not fit the format.
	s, err := statement.Parse(request.SQL)
	if err == nil && !statement.OnlyReads(s) {
		return badRequest("only a query can be answered as %s; ask for JSON", e.format)
	}
	if request.Progress != 0 {
		return badRequest("progressive answers are sent only as JSON")
	}
	result, err := a.db.ExecAs(r.Context(), grantOf(r), request, timeout)
	if err != nil {
		return err
	}
	defer result.Close()
	_ = http.NewResponseController(w).SetWriteDeadline(result.Deadline.Add(drainTime)) // not every writer has deadlines
	body := &heldReply{w: w}
	w.Header().Set("Content-Type", string(e.format))
	var file io.Writer = body
	parts := multipart.NewWriter(body)
	if e.framed {
		w.Header().Set("Content-Type", "multipart/mixed; boundary="+parts.Boundary())
		file = newPart(parts, string(e.format), "")
	}
	rows, err := writeFile(file, e.format, result, began)
	switch {
	case err != nil && !body.started:
		return err
	case e.framed:
		outcome := client.Exported{Summary: summarize(result, began), Rows: rows}
		if err != nil {
			outcome.Error = new(a.describe(r, err))
		}
		writeJSON(newPart(parts, "application/json", ""), outcome)
		_ = parts.Close() // a client that has left needs no reply
	case err != nil:
		a.describe(r, err)
		body.breakOff()
	}
	body.flush()
	return nil
}

// writeFile leaves one that no program reads to its end, if it fails.
func writeFile(out io.Writer, format client.ExportFormat, result *db.Result, began time.Time) (rows int64, _ error) {
	summary := func() string { return string(appendJSON(nil, summarize(result, began))) }
	if format == client.Parquet {
		return writeParquet(out, result.Answer, summary)
	}
	stream := arrow.NewWriter(out, result.Answer.Fields(), summaryKey, summary())
	for page, err := range result.Answer.Pages() {
		if err == nil {
			err = stream.Write(page)
		}
		if err != nil {
			stream.Break(err)
			return rows, err
		}
		rows += int64(page[0].Len())
	}
	return rows, stream.Finish()
}

func writeParquet(out io.Writer, answer *query.Answer, summary func() string) (rows int64, _ error) {
	file := tablefile.NewExport(out)
	for _, f := range answer.Fields() {
		file.AddColumn(f.Name, f.Type, f.Zoneless)
	}
	for page, err := range answer.Pages() {
		if err == nil {
			err = file.Write(page)
		}
		if err != nil {
			return rows, err
		}
		rows += int64(page[0].Len())
	}
	return rows, file.Finish(summaryKey, summary())
}

// heldReply sends nothing until it has heldBytes. It always keeps the last byte back,
// so what a server that is killed has sent does not end between two of Arrow's messages.
type heldReply struct {
	w       http.ResponseWriter
	held    []byte
	started bool
}

func (b *heldReply) Write(data []byte) (int, error) {
	rest := data
	if len(b.held)+len(data) > heldBytes {
		b.flush()
		b.send(data[:len(data)-1])
		rest = data[len(data)-1:]
	}
	b.held = append(b.held, rest...)
	return len(data), nil
}

func (b *heldReply) send(data []byte) {
	b.started = true
	if _, err := b.w.Write(data); err != nil {
		panic(http.ErrAbortHandler) // the client has left
	}
}

func (b *heldReply) flush() {
	b.send(b.held)
	b.held = b.held[:0]
}

// breakOff sends what it has, and breaks the connection.
func (b *heldReply) breakOff() {
	b.flush()
	_ = http.NewResponseController(b.w).Flush()
	panic(http.ErrAbortHandler)
}
