package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/hitherto-db/hitherto/internal/terminal"
)

// progressEvery is how often progress is logged where there is no terminal for a bar.
const progressEvery = 2 * time.Second

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// console shows a load's notes and progress on standard error.
type console struct{}

func (console) Stdin() io.Reader { return os.Stdin }

func (console) Note(text string) { fmt.Fprintln(os.Stderr, terminal.EscapeLines(text)) }

func (console) Progress(what string, total int64) io.WriteCloser {
	if !isTerminal(os.Stderr) || total == 0 {
		return &progressLog{what: what, total: total, last: time.Now()}
	}
	// It shows no rate: reading runs ahead of the work, so at first that would be the speed of memory.
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(what),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

type progressLog struct {
	what        string
	done, total int64
	last        time.Time
}

func (p *progressLog) Write(b []byte) (int, error) {
	if p.done += int64(len(b)); time.Since(p.last) >= progressEvery {
		p.last = time.Now()
		fmt.Fprintf(os.Stderr, "%s: %d%%\n", p.what, 100*p.done/p.total)
	}
	return len(b), nil
}

func (*progressLog) Close() error { return nil }
