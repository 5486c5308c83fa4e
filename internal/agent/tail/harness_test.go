//go:build unix

package tail

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const testHold = 15 * time.Second

// follower drives a Tailer as an agent would, on a clock that can jump ahead.
type follower struct {
	rules  []Rule
	tailer *Tailer
	saved  []byte
	ahead  time.Duration
	// stopped, if it is set, takes the place of the machine's clock.
	stopped time.Time
	// rank is that of the rule which is being read.
	rank int
	// got has the records read, each as its fields' values, and the rejects.
	got []string
}

func (f *follower) now() time.Time { return cmp.Or(f.stopped, time.Now()).Add(f.ahead) }

func (f *follower) start() (err error) {
	f.stop()
	var from []State
	if f.saved != nil {
		if err := json.Unmarshal(f.saved, &from); err != nil {
			return err
		}
	}
	rules := slices.Clone(f.rules)
	for i, state := range from {
		rules[i].From = state
	}
	f.tailer, err = New(Options{Rules: rules, Now: f.now})
	return err
}

func (f *follower) stop() {
	if f.tailer != nil {
		f.tailer.Close()
		f.tailer = nil
	}
}

// read saves the state only when an agent would.
func (f *follower) read(budget int) (more bool) {
	for f.rank = range f.rules {
		before := len(f.got)
		more = f.tailer.Read(f.rank, budget, f) || more
		if f.tailer.Changed() || len(f.got) > before {
			f.saved, _ = json.Marshal(f.tailer.States())
		}
	}
	return more
}

// catchUp looks often enough for a lost file to be given up.
func (f *follower) catchUp() {
	for range 3 {
		for f.tailer.Survey(); f.read(1 << 20); {
			continue
		}
	}
}

func (f *follower) Add(p Piece) {
	dialect := f.rules[f.rank].Dialect
	for records := dialect.Piece(p.Header, p.Decoded(), p.Line); ; {
		r, _ := records.Next()
		if r == nil {
			return
		}
		text := string(r.Raw)
		if dialect.Name() == "csv" && r.Problem == nil {
			text = ""
			for _, field := range r.Fields {
				text += fmt.Sprintf("%s=%s;", field.Name, field.Text)
			}
		}
		if len(f.rules) > 1 {
			text = fmt.Sprint(f.rank+1, ":", text)
		}
		f.got = append(f.got, text)
	}
}

func (f *follower) Reject(at Piece, cause string) {
	kind := "long"
	if strings.HasPrefix(cause, "gap") {
		kind = "gap"
	}
	f.got = append(f.got, fmt.Sprintf("<%s %s:%d@%d>", kind, filepath.Base(at.File), at.Line, at.Offset))
}

// pack writes a compressed copy of a file, by the extension of its name. Like gzip it keeps the time.
func pack(from, to string) error {
	text, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, packed(text, filepath.Ext(to)), 0o600); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}

func packed(text []byte, extension string) []byte {
	var b bytes.Buffer
	var w io.WriteCloser
	switch extension {
	case ".zst":
		w, _ = zstd.NewWriter(&b)
	case ".xz":
		w, _ = xz.NewWriter(&b)
	default:
		w, _ = gzip.NewWriterLevel(&b, gzip.HuffmanOnly)
	}
	_, _ = w.Write(text)
	_ = w.Close()
	return b.Bytes()
}
