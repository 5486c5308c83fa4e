package db

import (
	"context"
	"fmt"
	"io"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Meter holds input to its upload's limits.
type Meter struct {
	upload *Upload
	r      io.Reader
	read   *int64
	// refusal is the error of the limit that was passed.
	refusal error
}

// Envelope meters a body with several parts, once decompressed. It counts even where it belongs to no table.
func (u *Upload) Envelope(r io.Reader) *Meter { return &Meter{upload: u, r: r, read: new(int64)} }

func (m *Meter) Read(p []byte) (int, error) {
	if m.refusal != nil {
		return 0, m.refusal
	}
	n, err := m.r.Read(p)
	*m.read += int64(n)
	if m.refusal = m.upload.reserve(*m.read); m.refusal != nil {
		return 0, m.refusal
	}
	return n, err
}

// Refusal returns the error of the limit that was passed, or nil.
func (m *Meter) Refusal() error { return m.refusal }

// Open returns the content of a part, unpacked and held to the upload's limits. It returns nil if the upload is a retry
// of a stored batch, which has only to be recognised. Whatever goes wrong with the bytes is the sender's fault.
func (u *Upload) Open(name string, r io.Reader) (io.Reader, error) {
	_, _ = u.digest.WriteString("\x00" + schema.FoldCase(name) + "\x00") // never fails
	content, err := format.Decompress(r)
	if err != nil {
		return nil, inputError(name, err)
	}
	content = &Meter{upload: u, r: content, read: &u.read}
	if u.options.Batch > 0 {
		content = io.TeeReader(content, u.digest)
	}
	if !u.repeat {
		return content, nil
	}
	if _, err := io.Copy(io.Discard, content); err != nil {
		return nil, inputError(name, err)
	}
	return nil, nil
}

func inputError(table string, err error) error {
	if refusal.CodeOf(err) == refusal.Internal {
		return refusal.Errorf(refusal.BadRequest, "table %s: reading the body: %w", table, err)
	}
	return fmt.Errorf("table %s, %w", table, err)
}

// AwaitDefinition waits while a table's gate is shut, as it is for long when a type is changed.
// Rows that were read by the definition that is on its way out would have to be sent again.
func (u *Upload) AwaitDefinition(ctx context.Context, table string) error {
	t := u.db.Tables().ByName(table)
	if t == nil || u.appenders[t.ID] != nil {
		return nil
	}
	release, err := u.db.gates.take(ctx, []*schema.Table{t}, nil)
	if err == nil {
		release()
	}
	return err
}

// AddRows decodes rows for a table, and appends them. The input may be compressed.
func (u *Upload) AddRows(table string, f format.Format, e charset.Encoding, r io.Reader) error {
	r, err := u.Open(table, r)
	if r == nil {
		return err
	}
	a, err := u.Table(table)
	if err != nil {
		return err
	}
	if f == format.Batches {
		return a.readBatches(r)
	}
	records, err := format.NewUploadReader(r, f, e)
	if err != nil {
		return inputError(table, err)
	}
	return a.appendRecords(func() (*format.Record, error) { return nextRecord(a.table, records) }, records, nil)
}

// nextRecord returns nil at the end of a part, unless all that the part had was a header for another table.
func nextRecord(t *schema.Table, records format.Reader) (*format.Record, error) {
	record, err := records.Next()
	if record == nil && err == nil {
		err = format.CheckHeader(t, records)
	}
	if err != nil {
		return nil, inputError(t.Name, err)
	}
	return record, nil
}
