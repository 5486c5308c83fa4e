package client

import (
	"bytes"
	"context"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Upload is rows for any number of tables, applied all or nothing. With no parts it is a heartbeat.
type Upload struct {
	Parts []Part
	// Source fills the source column. Without it, each row names its own.
	Source string

	// Through says that the sources have now delivered everything up to this instant.
	// If it is zero, the times in the rows say so for their tables, unless KeepRecency is set.
	Through time.Time
	// Tables narrows Through, or a heartbeat, to these tables.
	Tables []string
	// KeepRecency leaves the recency of the sources alone.
	KeepRecency bool
	// Interval promises that the stream will report for these sources at least this often.
	Interval time.Duration
	// Problem says what holds Source back, until the stream's next upload. It needs Interval.
	Problem string

	// Stream and Batch (1, 2, 3…) make it safe to send the same upload again.
	Stream string
	Batch  int64
	// State is the sender's own bookkeeping, which is committed with the rows. See Client.Stream.
	State string

	// After is the Seq of an earlier receipt, or 0. The upload is refused if that one has been lost, as by a restore.
	After int64
	// TableIDs has the upload refused if one of these tables has been dropped, though another may have its name.
	TableIDs []int64

	// Quarantine puts bad rows in hitherto.rejects. Otherwise one refuses the whole upload.
	Quarantine bool

	// Wins may be left empty. Undelete stores rows even if their keys have been deleted since their times.
	Wins     Wins
	Undelete bool

	// Priority may be left empty.
	Priority Priority
}

// Wins says whether a row replaces one with its key and a later time.
type Wins string

const (
	// AsInTable leaves that to the table's option. It is the default.
	AsInTable Wins = "table"
	// LaterUpload has it do so.
	LaterUpload Wins = "upload"
)

// Part is rows for one table.
type Part struct {
	Table string
	// Format is how Body is written. If it is empty, the server tells from the first bytes.
	Format Format
	// Body is read as it is sent, and may be compressed with gzip or zstd. A bytes.Reader,
	// bytes.Buffer or strings.Reader is left as it is, and so can go on to a second server.
	Body io.Reader
}

// Format is the media type of a Part.
type Format string

// The formats.
const (
	NDJSON Format = "application/x-ndjson"
	JSON   Format = "application/json"
	CSV    Format = "text/csv"
)

// Receipt says that an upload is checked, on disk, and visible to the next fresh query.
type Receipt struct {
	Seq      int64 `json:"seq"`
	Rows     int64 `json:"rows"`
	Rejected int64 `json:"rejected"`
	// Late counts the rows from before a time up to which their source had delivered everything.
	Late int64 `json:"late"`
	// Superseded counts those of the Rows that were not stored, since their keys had a later time.
	Superseded int64 `json:"superseded"`
	// Duplicate is set if this batch had been stored before, and was not stored again.
	Duplicate bool `json:"duplicate"`
}

// Upload sends an upload.
func (c *Client) Upload(ctx context.Context, u Upload) (receipt Receipt, err error) {
	var whole bool
	repeatable := func() bool { return whole && (u.Batch > 0 || len(u.Parts) == 0) }
	reply, err := c.open(ctx, repeatable, func(ctx context.Context, server string) (io.ReadCloser, error) {
		try := u
		try.Parts, whole = reread(u.Parts)
		path, contentType, body, err := try.encode()
		if err != nil {
			return nil, err
		}
		return c.send(ctx, http.MethodPost, server+path, u.params(), contentType, body)
	})
	if err == nil {
		err = decode(reply, &receipt)
	}
	return receipt, err
}

// reread gives the parts that are in memory readers of their own, and reports whether all are.
// Seeking back would not do: a request that has failed may still be reading.
func reread(parts []Part) (_ []Part, all bool) {
	parts, all = slices.Clone(parts), true
	for i, part := range parts {
		switch body := part.Body.(type) {
		case nil:
		case *bytes.Reader:
			parts[i].Body = new(*body)
		case *strings.Reader:
			parts[i].Body = new(*body)
		case *bytes.Buffer:
			parts[i].Body = bytes.NewReader(body.Bytes())
		default:
			all = false
		}
	}
	return parts, all
}

func (u Upload) params() url.Values {
	params := url.Values{"sent": {time.Now().UTC().Format(time.RFC3339Nano)}}
	set := func(when bool, name, value string) {
		if when {
			params.Set(name, value)
		}
	}
	set(u.Source != "", "source", u.Source)
	set(!u.Through.IsZero(), "through", u.Through.UTC().Format(time.RFC3339Nano))
	set(u.KeepRecency, "through", "none")
	set(len(u.Tables) > 0, "tables", strings.Join(u.Tables, ","))
	set(u.Interval != 0, "interval", u.Interval.String())
	set(u.Problem != "", "problem", u.Problem)
	set(u.Wins != "", "wins", string(u.Wins))
	set(u.Undelete, "undelete", "true")
	set(u.Priority != "", "priority", string(u.Priority))
	set(u.Stream != "", "stream", u.Stream)
	set(u.Batch != 0, "batch", strconv.FormatInt(u.Batch, 10))
	set(u.After != 0, "after", strconv.FormatInt(u.After, 10))
	set(u.Quarantine, "on_error", "quarantine")
	var ids []string
	for _, id := range u.TableIDs {
		ids = append(ids, strconv.FormatInt(id, 10))
	}
	set(len(ids) > 0, "table_id", strings.Join(ids, ","))
	return params
}

// encode sends a lone table's rows as they are, which spares the server a search for the end of each part.
func (u Upload) encode() (path, contentType string, body io.Reader, err error) {
	if len(u.Parts) != 1 || u.State != "" || u.Parts[0].Table == "" || u.Parts[0].Table[0] == '_' {
		contentType, body, err = u.multipart()
		return "/v1/upload", contentType, body, err
	}
	part := u.Parts[0]
	if _, closable := part.Body.(io.Closer); closable {
		part.Body = io.NopCloser(part.Body) // it is the caller's to close
	}
	return "/v1/tables/" + segment(part.Table) + "/rows", string(part.Format), part.Body, nil
}

// multipart puts the parts' own readers between their headers, so that none is copied or held in memory.
func (u Upload) multipart() (contentType string, body io.Reader, err error) {
	parts := u.Parts
	if u.State != "" {
		parts = append([]Part{{Table: "_state", Body: strings.NewReader(u.State)}}, parts...)
	}
	var framing bytes.Buffer
	w := multipart.NewWriter(&framing)
	var pieces []io.Reader
	for _, part := range parts {
		header := textproto.MIMEHeader{
			"Content-Disposition": {mime.FormatMediaType("form-data", map[string]string{"name": part.Table})},
		}
		if part.Format != "" {
			header.Set("Content-Type", string(part.Format))
		}
		if _, err := w.CreatePart(header); err != nil {
			return "", nil, err
		}
		if pieces = append(pieces, strings.NewReader(framing.String())); part.Body != nil {
			pieces = append(pieces, part.Body)
		}
		framing.Reset()
	}
	err = w.Close()
	return w.FormDataContentType(), io.MultiReader(append(pieces, &framing)...), err
}

// Stream is how far a sender has got.
type Stream struct {
	// Batch is the last batch that was stored, or 0, and Seq is its upload.
	Batch int64 `json:"batch"`
	Seq   int64 `json:"seq"`
	// State is the latest that was sent.
	State string `json:"state"`
}

// Stream returns a stream's last batch, from which a sender can resume.
func (c *Client) Stream(ctx context.Context, source, stream string) (Stream, error) {
	return call[Stream](ctx, c, http.MethodGet, "/v1/streams", url.Values{"source": {source}, "stream": {stream}}, nil)
}
