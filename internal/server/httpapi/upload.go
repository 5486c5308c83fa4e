package httpapi

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
)

const maxParts = 10_000

var uploadParams = []string{
	"source", "through", "tables", "table_id", "sent", "interval", "stream", "batch", "after", "on_error", "problem",
	"wins", "undelete", "priority",
}

// uploading returns the handler for an upload whose body is read by add.
func (a *api) uploading(add func(*db.Upload, *http.Request) error) handler {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		options := db.UploadOptions{By: grantOf(r), UploadWins: isFromAgent(r.URL.Query())}
		if err := setUploadOptions(&options, r); err != nil {
			return nil, err
		}
		// The readers recognise both encodings by their first bytes.
		encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
		if encoding != "" && encoding != "identity" && encoding != "gzip" && encoding != "zstd" {
			return nil, badRequest("Content-Encoding %s is not gzip or zstd", refusal.Excerpt(encoding))
		}
		if err := a.db.CheckUploadSize(r.ContentLength); err != nil {
			return nil, err
		}
		u, err := a.db.NewUpload(options)
		if err != nil {
			return nil, err
		}
		defer u.Close()
		revocable := *r
		revocable.Body = cancellableBody{r.Body, r.Context()}
		if err := add(u, &revocable); err != nil {
			if cause := context.Cause(r.Context()); errors.Is(cause, db.ErrRevoked) {
				err = cause // whatever its reader made of that
			}
			return nil, err
		}
		receipt, err := u.Commit(r.Context())
		return publicReceipt(receipt), err
	}
}

func publicReceipt(receipt db.Receipt) client.Receipt {
	return client.Receipt{
		Seq: int64(receipt.Seq), Rows: receipt.Rows, Rejected: receipt.Rejected, Late: receipt.Late,
		Superseded: receipt.Superseded, Duplicate: receipt.Duplicate,
	}
}

// isFromAgent knows one that does not say which rows win. It may be keeping a table equal to a command's output.
func isFromAgent(params url.Values) bool {
	program, _, _ := strings.Cut(params.Get("stream"), ":")
	return program == "agent" && params.Get("on_error") == "quarantine"
}

// cancellableBody ends with its request, so that a token that is revoked cannot go on filling the disk.
type cancellableBody struct {
	io.ReadCloser
	request context.Context
}

func (b cancellableBody) Read(p []byte) (int, error) {
	if err := context.Cause(b.request); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p)
}

func setUploadOptions(o *db.UploadOptions, r *http.Request) error {
	for name, values := range r.URL.Query() {
		if err := setUploadOption(o, name, values[0]); err != nil {
			return badRequest("%s: %w", name, err)
		}
	}
	return nil
}

func setUploadOption(o *db.UploadOptions, name, value string) (err error) {
	switch name {
	case "source":
		o.Source = value
	case "stream":
		o.Stream = value
	case "tables":
		o.Tables = strings.Split(value, ",")
	case "table_id":
		for text := range strings.SplitSeq(value, ",") {
			id, err := strconv.ParseInt(text, 10, 64)
			if err != nil || id < 1 {
				return fmt.Errorf("%s is not a table's id", refusal.Excerpt(text))
			}
			o.TableIDs = append(o.TableIDs, schema.TableID(id))
		}
	case "problem":
		o.Problem = value
	case "batch":
		o.Batch, err = strconv.ParseInt(value, 10, 64)
		if err != nil || o.Batch < 1 {
			return fmt.Errorf("%s is not one of 1, 2, 3…", refusal.Excerpt(value))
		}
	case "after":
		seq, err := strconv.ParseInt(value, 10, 64)
		o.After = schema.Seq(seq)
		if err != nil || seq < 0 {
			return fmt.Errorf("%s is not a seq", refusal.Excerpt(value))
		}
	case "interval":
		o.Interval, err = duration.Parse(value)
		if err == nil && o.Interval == 0 {
			return errors.New("it must be more than 0")
		}
	case "sent":
		o.Sent, err = parseTime(value)
	case "through":
		if o.Through = new(recency.Never); value != "none" {
			var t time.Time
			t, err = parseTime(value)
			*o.Through = recency.At(t)
		}
	case "wins":
		o.UploadWins = value == "upload"
		if !o.UploadWins && value != "table" {
			return fmt.Errorf("%s is not table or upload", refusal.Excerpt(value))
		}
	case "priority":
		o.Priority, err = pace.ParsePriority(value)
	case "undelete":
		o.Undelete = value == "true"
		if !o.Undelete && value != "false" {
			return fmt.Errorf("%s is not true or false", refusal.Excerpt(value))
		}
	case "on_error":
		o.Quarantine = value == "quarantine"
		if !o.Quarantine && value != "reject" {
			return fmt.Errorf("%s is not reject or quarantine", refusal.Excerpt(value))
		}
	}
	return err
}

func parseTime(text string) (time.Time, error) {
	// The + of an offset that was not escaped arrives as a space.
	if i := strings.LastIndexByte(text, ' '); i > len(time.DateOnly) {
		text = text[:i] + "+" + text[i+1:]
	}
	micros, ok := schema.ParseISOTime([]byte(text), time.UTC)
	if !ok {
		return time.Time{}, fmt.Errorf("%s is not a time such as 2006-03-15T14:20:05Z", refusal.Excerpt(text))
	}
	return time.UnixMicro(micros), nil
}

// formats has Unknown for the types that clients send when they were not told one.
var formats = map[string]format.Format{
	"application/x-ndjson": format.NDJSON, "application/ndjson": format.NDJSON,
	"application/jsonl": format.NDJSON, "application/x-jsonlines": format.NDJSON,
	"application/json": format.JSON, "text/csv": format.CSV, "text/tab-separated-values": format.CSV,
	format.BatchesType: format.Batches,
	"":                 format.Unknown, "text/plain": format.Unknown, "application/octet-stream": format.Unknown,
	"application/x-www-form-urlencoded": format.Unknown, "application/vnd.ms-excel": format.Unknown,
	"application/gzip": format.Unknown, "application/zstd": format.Unknown,
}

func formatOf(contentType string) (f format.Format, e charset.Encoding, err error) {
	mediaType, params, _ := mime.ParseMediaType(contentType)
	f, known := formats[mediaType]
	if !known {
		const want = "application/x-ndjson, application/json or text/csv"
		return f, e, badRequest("Content-Type %s is not %s", refusal.Excerpt(contentType), want)
	}
	// The program file says binary of what is compressed.
	name := params["charset"]
	if name != "" && name != "binary" {
		if e, err = charset.Named(name); err != nil {
			return f, e, badRequest("charset: %w", err)
		}
	}
	return f, e, nil
}

func addTableRows(u *db.Upload, r *http.Request) error {
	f, e, err := formatOf(r.Header.Get("Content-Type"))
	if err != nil {
		return err
	}
	if err := u.AwaitDefinition(r.Context(), r.PathValue("table")); err != nil {
		return err
	}
	return u.AddRows(r.PathValue("table"), f, e, r.Body)
}

func addNothing(_ *db.Upload, r *http.Request) error {
	body, err := io.ReadAll(io.LimitReader(r.Body, 16))
	text := strings.TrimSpace(string(body))
	if err != nil || text != "" && text != "{}" {
		return badRequest("a heartbeat has no body; its options are URL parameters")
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 64<<10) }}

func addParts(u *db.Upload, r *http.Request) (err error) {
	mediaType, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if mediaType != "multipart/form-data" || params["boundary"] == "" {
		return badRequest("the body must be multipart/form-data, with a part for each table")
	}
	// Package multipart asks for 4 KiB at a time, which would be a system call each.
	buffer := buffers.Get().(*bufio.Reader)
	defer buffers.Put(buffer)
	defer buffer.Reset(nil)
	buffer.Reset(r.Body)
	body, err := format.Decompress(buffer)
	if err != nil {
		return badRequest("reading the body: %w", err)
	}
	envelope := u.Envelope(body)
	defer func() { err = cmp.Or(envelope.Refusal(), err) }() // whatever its reader made of that
	parts := multipart.NewReader(&closedBody{r: envelope, end: "--" + params["boundary"] + "--"}, params["boundary"])
	for range maxParts {
		part, err := parts.NextPart()
		if err == io.EOF { // a wrapped EOF is a body that was cut off
			return nil
		}
		if err != nil {
			return badRequest("reading the body: %w", err)
		}
		if err := addPart(r.Context(), u, part); err != nil {
			return err
		}
	}
	return refusal.Errorf(refusal.TooLarge, "an upload has fewer than %d parts", maxParts)
}

// closedBody fails at the end of a multipart body that lacks its closing line. Package multipart
// takes a body that stops inside a part's headers for a whole one, which would commit half an upload.
type closedBody struct {
	r    io.Reader
	end  string
	tail []byte
}

func (b *closedBody) Read(p []byte) (int, error) {
	const kept = 512
	n, err := b.r.Read(p)
	b.tail = append(b.tail[max(0, len(b.tail)-kept):], p[max(0, n-kept):n]...)
	if errors.Is(err, io.EOF) && !strings.Contains(string(b.tail), b.end) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func addPart(ctx context.Context, u *db.Upload, part *multipart.Part) error {
	if part.FormName() == "_state" {
		return u.SetState(part)
	}
	f, e, err := formatOf(part.Header.Get("Content-Type"))
	if err != nil {
		return err
	}
	if f == format.Unknown {
		_, f = format.SplitName(part.FileName())
	}
	if part.FormName() == "_through" {
		return u.AddThrough(f, e, part)
	}
	if err := u.AwaitDefinition(ctx, part.FormName()); err != nil {
		return err
	}
	return u.AddRows(part.FormName(), f, e, part)
}

func (a *api) stream(_ http.ResponseWriter, r *http.Request) (any, error) {
	params := r.URL.Query()
	if params.Get("stream") == "" {
		return nil, badRequest("the URL parameter stream is required")
	}
	source, err := grantOf(r).SourceFor(params.Get("source"))
	if err == nil {
		err = a.dbFor(r).CheckStream(db.UploadOptions{By: grantOf(r), Source: source, Stream: params.Get("stream")})
	}
	if err = cmp.Or(err, a.db.MissingSources()); err != nil {
		return nil, err
	}
	p := a.db.PositionFor(grantOf(r), source, params.Get("stream"))
	return client.Stream{Batch: p.Batch, Seq: int64(p.Seq), State: p.State}, nil
}
