package pgwire

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// binarySignature starts the binary format. Flags follow, and the size of an extension.
const binarySignature = "PGCOPY\n\xff\r\n\x00"

func copyFormats(f pgsql.CopyFormat, columns int) (all byte, each []uint16) {
	if f.Binary {
		all = 1
	}
	return all, slices.Repeat([]uint16{uint16(all)}, columns)
}

func (s *session) copyFrom(c pgsql.CopyFrom) (tag string, err error) {
	if err := s.checkWritable(); err != nil {
		return "", err
	}
	if s.settings.restoring() {
		s.tx.KeepRecency()
	}
	s.tx.SetPriority(s.settings.options.request.Priority)
	data := &copyData{conn: s.conn}
	err = s.briefly(false, func(ctx context.Context) error {
		receipt, err := s.tx.Copy(ctx, c.Table, c.Columns, func(columns []schema.Column) (db.Records, error) {
			all, each := copyFormats(c.CopyFormat, len(columns))
			s.send(&pgproto3.CopyInResponse{OverallFormat: all, ColumnFormatCodes: each})
			if err := s.flush(); err != nil {
				return nil, err
			}
			data.ctx = ctx
			if c.Binary {
				return binaryRecords(bufio.NewReader(data), columns, s.codec)
			}
			records, err := textRecords(data, columns, c)
			return respelled(records, columns,
				pgvalue.NewRespeller(s.settings.get("timezone"), s.values().Zone, cmp.Or(s.tx.began, time.Now()))), err
		})
		tag = fmt.Sprint("COPY ", receipt.Rows)
		return err
	})
	_, failure := s.in.Discard(data.left)
	s.broken = cmp.Or(s.broken, failure)
	return tag, err
}

// copyData reads the bodies of CopyData messages, up to CopyDone.
type copyData struct {
	*conn
	ctx context.Context
	// left is what has not been read of the current message.
	left int
	done bool
}

func (d *copyData) Read(p []byte) (int, error) {
	for d.left == 0 && !d.done {
		kind, size, err := d.header()
		if err != nil {
			return 0, d.lost(err)
		}
		switch d.left, d.done = size, kind == 'c'; kind {
		case 'd', 'c':
		case 'H', 'S': // drivers send these with every Execute
			if _, err := d.in.Discard(size); err != nil {
				return 0, d.lost(err)
			}
			d.left = 0
		case 'f':
			return 0, errorf(cancelled, "the client gave up the COPY")
		default:
			return 0, d.lost(errorf(protocolViolation, "a message of the kind %q came during a COPY", kind))
		}
	}
	if err := context.Cause(d.ctx); err != nil {
		return 0, err
	}
	if d.done {
		return 0, io.EOF
	}
	n, err := d.in.Read(p[:min(len(p), d.left)])
	if d.left -= n; err != nil {
		return n, d.lost(err)
	}
	return n, nil
}

// lost ends the session. The end of a connection must not pass for the end of the rows.
func (d *copyData) lost(err error) error {
	d.broken, d.left = err, 0
	return errLeft
}

func textRecords(r io.Reader, columns []schema.Column, c pgsql.CopyFrom) (db.Records, error) {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	reader, err := format.NewCopyReader(r, c.CopyStyle, names)
	if err != nil || !c.Header {
		return reader.Next, err
	}
	header, err := reader.Header()
	fold := func(names []string) []string {
		return strings.Split(schema.FoldCase(strings.Join(names, "\x00")), "\x00")
	}
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(fold(names))) }
	// Fields go by their places. So if the header has the table's columns in another order,
	// they would land in the wrong ones.
	if header != nil && !slices.Equal(fold(header), fold(names)) &&
		(c.MatchHeader || c.Columns == nil && slices.Equal(sorted(header), sorted(names))) {
		return nil, errorf(badCopyFormat,
			"the header has %s, and the columns are %s; list them after the table's name, in the file's order",
			refusal.Excerpt(strings.Join(header, ", ")), strings.Join(names, ", "))
	}
	return reader.Next, err
}

// respelled has the fields of records read as PostgreSQL reads them, and not as an upload's are.
func respelled(next db.Records, columns []schema.Column, respeller *pgvalue.Respeller) db.Records {
	return func() (*format.Record, error) {
		record, err := next()
		if record == nil || record.Problem != nil {
			return record, err
		}
		respeller.Reset()
		for i, column := range columns {
			f := &record.Fields[i]
			if f.Kind != format.Null && column.Type != schema.Text {
				if f.Text, err = respeller.Respell(column.Type, f.Text); err != nil {
					record.Problem = fmt.Errorf("column %q: %w", column.Name, err)
					break
				}
				f.Kind = kindIn(column)
			}
		}
		return record, nil
	}
}

// kindIn returns that of a field which is not NULL. In a column of JSON, null is a value like any other.
func kindIn(column schema.Column) format.Kind {
	if column.Type == schema.JSON {
		return format.Nested
	}
	return format.Quoted
}

func binaryRecords(r *bufio.Reader, columns []schema.Column, codec *pgvalue.Codec) (db.Records, error) {
	record := &format.Record{Offset: format.NoOffset, Fields: make([]format.Field, len(columns))}
	malformed := func(why string, err error) error {
		if _, own := errors.AsType[*pgError](err); own {
			return err
		}
		return errorf(badCopyFormat, "row %d is not in COPY's binary format: %s", max(1, record.Line), why)
	}
	var head [len(binarySignature) + 8]byte
	_, err := io.ReadFull(r, head[:])
	if err != nil || string(head[:]) != binarySignature+strings.Repeat("\x00", 8) {
		return nil, malformed("the signature is wrong", err)
	}
	var data []byte
	return func() (*format.Record, error) {
		record.Line++
		switch _, err := io.ReadFull(r, head[:2]); {
		case errors.Is(err, io.EOF):
			return nil, nil
		case err == nil && binary.BigEndian.Uint16(head[:]) == math.MaxUint16:
			if _, err := r.ReadByte(); !errors.Is(err, io.EOF) {
				return nil, malformed("it follows the end", err)
			}
			return nil, nil
		case err != nil || int(binary.BigEndian.Uint16(head[:])) != len(columns):
			return nil, malformed(fmt.Sprintf("it needs %d fields", len(columns)), err)
		}
		record.Raw, record.Problem = record.Raw[:0], nil
		for i, column := range columns {
			f := &record.Fields[i]
			_, err := io.ReadFull(r, head[:4])
			size := int(int32(binary.BigEndian.Uint32(head[:])))
			if err == nil && len(record.Raw)+size > format.MaxRecordBytes {
				return nil, errorf(limitExceeded, "row %d: %v", record.Line, format.ErrTooLong)
			}
			if data = slices.Grow(data[:0], max(0, size)); err == nil {
				_, err = io.ReadFull(r, data[:max(0, size)])
			}
			if err != nil {
				return nil, malformed("it is cut short", err)
			}
			f.Name, f.Kind, f.Text = append(f.Name[:0], column.Name...), format.Null, nil
			if size < 0 {
				continue
			}
			text, err := codec.Field(column.Type, data[:size])
			if err == nil && !utf8.Valid(text) {
				err = schema.ErrNotUTF8
			}
			if err != nil {
				record.Problem = fmt.Errorf("column %q: %w", column.Name, err)
			}
			start := len(record.Raw)
			record.Raw = append(record.Raw, text...)
			f.Kind, f.Text = kindIn(column), record.Raw[start:]
		}
		return record, nil
	}, nil
}

func (s *session) copyTo(p *portal, c pgsql.CopyTo) (tag string, err error) {
	cursor, columns, err := s.query(p, c.SQL)
	if err != nil {
		return "", err
	}
	defer cursor.close(nil)
	all, each := copyFormats(c.CopyFormat, len(columns))
	s.send(&pgproto3.CopyOutResponse{OverallFormat: all, ColumnFormatCodes: each})
	// Clients take each message for a row, so the binary format's signature goes with the first.
	var start []byte
	if c.Binary {
		start = append([]byte(binarySignature), make([]byte, 8)...)
	} else if c.Header {
		header := rowEncoder{isNull: func(int) bool { return false }}
		for _, column := range columns {
			header.cells = append(header.cells, func(dst []byte) ([]byte, error) {
				return append(dst, column.name...), nil
			})
		}
		line, err := header.appendLine(nil, c.CopyStyle)
		if err != nil {
			return "", err
		}
		s.send(&pgproto3.CopyData{Data: line})
	}
	sent, err := s.readRows(cursor, math.MaxInt64, columns, formats{int16(all)},
		func(dst []byte, row rowEncoder) ([]byte, error) {
			return appendMessage(dst, 'd', func(dst []byte) ([]byte, error) {
				if dst, start = append(dst, start...), nil; c.Binary {
					return row.appendFields(dst)
				}
				return row.appendLine(dst, c.CopyStyle)
			})
		})
	if err != nil {
		return "", err
	}
	if c.Binary {
		s.send(&pgproto3.CopyData{Data: append(start, 0xff, 0xff)})
	}
	s.send(&pgproto3.CopyDone{})
	return fmt.Sprint("COPY ", sent), nil
}

func (r rowEncoder) appendLine(dst []byte, style format.CopyStyle) (_ []byte, err error) {
	var text []byte
	start := len(dst)
	for i, encode := range r.cells {
		if r.isNull(i) {
			dst = append(dst, style.Null...)
		} else if text, err = encode(text[:0]); err != nil {
			return nil, err
		} else {
			dst = style.AppendField(dst, text)
		}
		dst = append(dst, style.Delimiter)
	}
	dst[len(dst)-1] = '\n'
	line, err := style.Encoding.Encode(dst[start:])
	if err != nil {
		const lacking = "the row %s has a character that %s lacks"
		return nil, errorf(untranslatable, lacking, refusal.Excerpt(dst[start:]), style.Encoding)
	}
	return append(dst[:start], line...), nil
}
