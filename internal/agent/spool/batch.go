package spool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// version is that of batches, checkpoints and routes.
const version = 1

// ErrDamaged is for a batch that is missing, or not as it was written.
var ErrDamaged = errors.New("the file is damaged")

// Number is a batch's place in its spool, from 1.
// It is not its number in the server's stream, which counts heartbeats too.
type Number int64

// ID tells a batch from every other, of any agent. The zero ID comes before all.
type ID struct {
	// Run is random, and new each time that an agent starts.
	Run    string `json:"run"`
	Number Number `json:"number"`
	// Upto is set for a part that stops short of the batch's end.
	Upto Mark `json:"upto,omitzero"`
}

func (id ID) String() string {
	if id.Upto != (Mark{}) {
		return fmt.Sprintf("%012d-%s-%d-%d", id.Number, id.Run, id.Upto.Entry, id.Upto.At)
	}
	return fmt.Sprintf("%012d-%s", id.Number, id.Run)
}

// Whole returns the ID of the batch that id may be a part of.
func (id ID) Whole() ID { return ID{Run: id.Run, Number: id.Number} }

// Completed returns the newest batch that is all stored once id is.
func (id ID) Completed() Number {
	if id.Upto != (Mark{}) {
		return id.Number - 1
	}
	return id.Number
}

// Batch is what one input read, as it was written. It becomes rows only when it is sent,
// so that reading needs no table, and thus no server.
type Batch struct {
	ID ID `json:"id"`
	// After is the batch whose positions this one goes on from.
	After ID `json:"after"`
	// State is the Checkpoint after this batch, as the server is to store it.
	State string `json:"state"`
	// Input is the settings of the input, which may have left the configuration before the batch is sent.
	Input   map[string][]string `json:"input,omitempty"`
	Entries []Entry             `json:"entries,omitempty"`

	text []byte
}

// Entry describes one piece of a batch's text.
type Entry struct {
	File     string           `json:"file,omitempty"`
	Offset   int64            `json:"offset,omitempty"`
	Line     int64            `json:"line,omitempty"`
	Bytes    int              `json:"bytes,omitempty"`
	Header   []byte           `json:"header,omitempty"`
	Owner    string           `json:"owner,omitempty"`
	Read     time.Time        `json:"read"`
	Encoding charset.Encoding `json:"encoding,omitempty"`
	Whole    bool             `json:"whole,omitempty"`
	First    int              `json:"first,omitempty"`
	End      int              `json:"end,omitempty"`
	Bookmark tail.Bookmark    `json:"bookmark,omitzero"`
	// Cause is set if the piece is not to be parsed, but rejected.
	Cause string `json:"cause,omitempty"`
	// Wide was set by the first release for UTF-16, of which it kept the text in UTF-8.
	Wide bool `json:"wide,omitempty"`
}

// piece returns the entry's piece, whose text comes first in the one given.
func (e *Entry) piece(text []byte) tail.Piece {
	p := tail.Piece{Bookmark: e.Bookmark, Piece: ingest.Piece{
		File: e.File, Offset: e.Offset, Line: e.Line, Header: e.Header, Text: text[:e.Bytes:e.Bytes],
		Owner: e.Owner, Read: e.Read, Encoding: e.Encoding, Whole: e.Whole, First: e.First, End: e.End,
	}}
	if e.Wide && e.Cause == "" {
		p.Encoding = charset.UTF16LE
		p.Text, _ = p.Encoding.Encode(p.Text) // it has every character
	}
	return p
}

// Add copies a piece into the batch. One that is not from a tail has no bookmark.
func (b *Batch) Add(p tail.Piece) { b.Reject(p, "") }

// Reject adds a piece that is to go to hitherto.rejects.
func (b *Batch) Reject(p tail.Piece, cause string) {
	file := strings.ToValidUTF8(p.File, "\ufffd")
	b.Entries = append(b.Entries, Entry{
		File: file, Offset: p.Offset, Line: p.Line, Bytes: len(p.Text), Header: p.Header, Owner: p.Owner, Read: p.Read,
		Encoding: p.Encoding, Whole: p.Whole, First: p.First, End: p.End, Bookmark: p.Bookmark, Cause: cause,
	})
	b.text = append(b.text, p.Text...)
}

// Reset empties the batch, and keeps its memory.
func (b *Batch) Reset() { b.Entries, b.text = b.Entries[:0], b.text[:0] }

// Pieces yields each piece, with the cause if it is a reject.
func (b *Batch) Pieces(yield func(ingest.Piece, string) bool) {
	text := b.text
	for _, e := range b.Entries {
		p := e.piece(text).Piece
		if text = text[e.Bytes:]; !yield(p, e.Cause) {
			return
		}
	}
}

// Records yields the pieces that are to be parsed.
func (b *Batch) Records(yield func(ingest.Piece) bool) {
	b.Pieces(func(p ingest.Piece, cause string) bool { return cause != "" || yield(p) })
}

const firstLine = "hitherto batch %d %016x\n"

// write needs no temporary name, since the checksum shows up a file that is not whole.
func (b *Batch) write(path string) (size int64, err error) {
	header, err := json.Marshal(b)
	if err != nil {
		return 0, err
	}
	header = append(header, '\n')
	sum := xxhash.New()
	_, _ = sum.Write(header) // never fails
	_, _ = sum.Write(b.text)
	header = append(fmt.Appendf(nil, firstLine, version, sum.Sum64()), header...)
	return int64(len(header) + len(b.text)), writeSynced(path, header, b.text)
}

// SetAside copies the batch into a directory, and returns its path there.
func (b *Batch) SetAside(dir string) (string, error) {
	if err := disk.MakeDirs(dir, 0o700); err != nil {
		return "", err
	}
	path := filepath.Join(dir, b.ID.String()+extension)
	_, err := b.write(path)
	return path, err
}

func laterFormat(what string, found int) error {
	return fmt.Errorf("%s format %d, from a later release; this one reads format %d", what, found, version)
}

// decodeBatch returns a batch whose text lies in content.
func decodeBatch(content []byte, n Number) (*Batch, error) {
	first, rest, _ := bytes.Cut(content, []byte("\n"))
	var found int
	var sum uint64
	switch fields, _ := fmt.Sscanf(string(first[:min(len(first), 64)])+"\n", firstLine, &found, &sum); {
	case fields > 0 && found > version:
		return nil, laterFormat("it has", found)
	case fields < 2 || sum != xxhash.Sum64(rest):
		return nil, ErrDamaged
	}
	header, text, _ := bytes.Cut(rest, []byte("\n"))
	b := &Batch{text: text}
	// One that is under another's name would be sent again and again, or have those between deleted unsent.
	if json.Unmarshal(header, b) != nil || b.ID != (ID{Run: b.ID.Run, Number: n}) {
		return nil, ErrDamaged
	}
	for _, e := range b.Entries {
		if e.Bytes < 0 || e.Bytes > len(text) {
			return nil, ErrDamaged
		}
		text = text[e.Bytes:]
	}
	return b, nil
}
