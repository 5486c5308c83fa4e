// Package journal reads systemd's journal through journalctl, from the entry after a cursor.
package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"time"
)

const (
	maxEntryBytes = 1 << 20
	asJSON        = "--output=json"
)

// ErrTooLong is for an entry that has no Text.
var ErrTooLong = fmt.Errorf("the journal's entry is longer than %d MiB", maxEntryBytes>>20)

// Journal is that in a directory, or with none the machine's own.
type Journal struct{ Directory string }

// Entry is one of a journal's.
type Entry struct {
	Cursor Cursor
	// Text is a line of JSON, or nil if that is too long.
	Text []byte
	// AfterGap is set if entries may have been deleted between the cursor that was asked for and this one.
	AfterGap bool
}

// Entries are those that a journalctl prints.
type Entries struct {
	C    <-chan Entry
	stop context.CancelFunc
	err  error
}

// Err says, once C is closed, why they are not all that the journal has.
func (e *Entries) Err() error { return e.err }

// Close ends the journalctl.
func (e *Entries) Close() {
	e.stop()
	for range e.C { //nolint:revive // it is closed once the process has gone
	}
}

// Read starts after a cursor, or with "" at the beginning. With follow it waits for more, and so ends only in an error.
func (j Journal) Read(ctx context.Context, after Cursor, follow bool) *Entries {
	options := []string{asJSON, "--all", "--no-tail"}
	if after != "" {
		// Unlike --after-cursor, this shows whether the entry is still there, and skips none if it is not.
		options = append(options, "--cursor="+string(after))
	}
	if follow {
		options = append(options, "--follow")
	}
	ctx, stop := context.WithCancel(ctx)
	found := make(chan Entry, 16)
	entries := &Entries{C: found, stop: stop}
	go func() {
		defer close(found)
		// With JSON it would keep quiet about the files that it cannot read.
		if entries.err = j.run(ctx, []string{"--lines=0"}, func(Entry) {}); entries.err != nil {
			return
		}
		entries.err = j.run(ctx, options, func(e Entry) {
			switch {
			case after == "":
			case e.Cursor.isBefore(after):
				return
			case e.Cursor.Is(after):
				after = ""
				return
			default:
				e.AfterGap, after = !e.Cursor.follows(after), ""
			}
			found <- e
		})
		if follow && entries.err == nil {
			entries.err = errors.New("journalctl has stopped following")
		}
	}()
	return entries
}

// Last returns the cursor of the last entry, or "" if there is none.
func (j Journal) Last(ctx context.Context) (last Cursor, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := j.run(ctx, []string{asJSON, "--lines=1"}, func(e Entry) { last = e.Cursor })
	return last, err
}

// partial is how journalctl says that it succeeds without showing all.
var partial = regexp.MustCompile(`.*(not seeing messages|No journal files).*`)

func (j Journal) run(ctx context.Context, options []string, take func(Entry)) error {
	if options = append(options, "--no-pager"); j.Directory != "" {
		options = append(options, "--directory="+j.Directory)
	}
	var said complaints
	cmd := exec.CommandContext(ctx, "journalctl", options...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "SYSTEMD_COLORS=0")
	cmd.Stderr, cmd.WaitDelay = &said, time.Second
	printed, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("the journal cannot be read: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = printed.Close() })() // a wrapper's child may hold the other end
	if err := readEntries(printed, take); err != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait() // it is of no more use, however it ends
		return err
	}
	if err = cmd.Wait(); err != nil {
		first, _, _ := bytes.Cut(bytes.TrimSpace(said), []byte("\n"))
		return fmt.Errorf("journalctl failed: %w: %.200s", cmp.Or(ctx.Err(), err), first)
	}
	if line := partial.Find(said); line != nil {
		return fmt.Errorf("journalctl says %.200q; is the agent's user in the group systemd-journal?", line)
	}
	return nil
}

// complaints keeps the start of a standard error.
type complaints []byte

func (c *complaints) Write(p []byte) (int, error) {
	*c = append(*c, p[:min(len(p), 16<<10-len(*c))]...)
	return len(p), nil
}

// readEntries leaves out a last line that has no end, as from a journalctl that was killed.
func readEntries(r io.Reader, take func(Entry)) error {
	const cursorBytes = 512
	var e Entry
	var long bool
	for lines := bufio.NewReaderSize(r, 64<<10); ; {
		chunk, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil
		}
		e.Text = append(e.Text, chunk...)
		if err == nil || len(e.Text) > maxEntryBytes {
			e.Cursor = cmp.Or(e.Cursor, LastCursor(e.Text))
		}
		if len(e.Text) > maxEntryBytes {
			long, e.Text = true, append(e.Text[:0], e.Text[len(e.Text)-cursorBytes:]...)
		}
		if err != nil {
			continue
		}
		if long {
			e.Text = nil
		}
		switch {
		case e.Cursor != "":
			take(e)
		case long || e.Text[0] == '{': // or else it is a remark, such as that there are no entries
			return fmt.Errorf("journalctl has printed an entry with no cursor: %.80q", e.Text)
		}
		e, long = Entry{}, false
	}
}
