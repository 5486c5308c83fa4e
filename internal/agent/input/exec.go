package input

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

const (
	// maxOutputBytes limits what a command prints in one run. That goes in one upload, with its deletes.
	maxOutputBytes = 16 << 20
	keptErrorBytes = 4 << 10
)

// exec runs an exec input. What a failed run printed is not used, since rows that are missing from it would be deleted.
func (r *reader) exec(ctx context.Context) error {
	for r.out.AwaitRoom(ctx) == nil {
		began := time.Now()
		output, err := runCommand(ctx, r.input, r.env.Dir)
		if err == nil {
			r.batch.Add(tail.Piece{Piece: output})
			err = r.flush(ctx, r.input, spool.Progress{Through: began}, nil)
		}
		if err != nil && ctx.Err() == nil {
			r.report(spool.Progress{Problem: err})
		}
		if r.env.Once || !sleep(ctx, time.Until(began.Add(cmp.Or(r.input.Every, r.env.Interval)))) {
			break
		}
	}
	return nil
}

func runCommand(ctx context.Context, in *config.Input, dir string) (ingest.Piece, error) {
	late := fmt.Errorf("it did not end within %s", duration.Approx(in.Timeout))
	ctx, cancel := context.WithTimeoutCause(ctx, in.Timeout, late)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	words := in.Settings[config.Exec]
	cmd, judge := shellCommand(ctx, words[0])
	if len(words) > 1 {
		cmd, judge = exec.CommandContext(ctx, words[0], words[1:]...), byStatus
	}
	stdout := &capped{
		limit: maxOutputBytes, full: func() { stop(fmt.Errorf("it printed more than %d MiB", maxOutputBytes>>20)) },
	}
	stderr := &capped{limit: keptErrorBytes, full: func() {}}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, stdout, stderr, time.Second
	stopAsGroup(cmd)

	began := time.Now()
	err := cmd.Run()
	err = judge(err, len(bytes.TrimSpace(stdout.text)) > 0, len(bytes.TrimSpace(stderr.text)) > 0)
	if errors.Is(err, exec.ErrWaitDelay) {
		err = errors.New("it left a process behind that can still print")
	}
	if err = cmp.Or(context.Cause(ctx), err); err == nil {
		p := ingest.Piece{File: in.Target(), Line: 1, Read: began, Whole: true}
		encoding, mark := in.Rows.Encoding.Marked(stdout.text)
		p.Encoding, p.Offset, p.Text = encoding, int64(mark), stdout.text[mark:]
		return p, nil
	}
	if said, _, _ := bytes.Cut(bytes.TrimSpace(stderr.text), []byte("\n")); len(said) > 0 {
		err = fmt.Errorf("%w: %.200s", err, said)
	}
	return ingest.Piece{}, fmt.Errorf("the command %s failed: %w", refusal.Excerpt(in.Target()), err)
}

// verdict says why a run has failed, or nil, by how it ended and whether it wrote to its standard output and error.
type verdict func(ended error, printed, complained bool) error

var errPipeline = errors.New("a command in its pipeline failed")

func byStatus(ended error, _, _ bool) error { return ended }

// byOutput is for a pipeline of which only the last command's status is known.
func byOutput(ended error, printed, complained bool) error {
	if ended == nil && complained && !printed {
		return errPipeline
	}
	return ended
}

// pipe also matches a bar in quotes, which may be a pipe of another machine's.
var pipe = regexp.MustCompile(`[^|]\|[^|]`)

// capped keeps the start of what is written to it.
type capped struct {
	text  []byte
	limit int
	full  func()
}

func (c *capped) Write(p []byte) (int, error) {
	room := c.limit - len(c.text)
	if c.text = append(c.text, p[:min(len(p), room)]...); len(p) > room {
		c.full()
	}
	return len(p), nil
}
