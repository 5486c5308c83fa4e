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

// confirm says on standard error what has been done, unless that failed.
func confirm(err error, format string, args ...any) error {
	if err == nil {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
	return err
}

// console shows a load's notes and progress on standard error.
type console struct{}

func (console) Stdin() io.Reader { return os.Stdin }

func (console) Note(text string) { fmt.Fprintln(os.Stderr, terminal.EscapeLines(text)) }

func (console) Progress(what string, total int64) (add func(int64), end func()) {
	if isTerminal(os.Stderr) && total > 0 {
		// It shows no rate: reading runs ahead of the work, so at first that would be the speed of memory.
		bar := progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(what),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		return func(n int64) { _ = bar.Add64(n) }, func() { _ = bar.Close() } // it is only a display
	}
	done, last := int64(0), time.Now()
	return func(n int64) {
		done += n
		if n > 0 && time.Since(last) >= progressEvery {
			last = time.Now()
			fmt.Fprintf(os.Stderr, "%s: %d%%\n", what, 100*done/total)
		}
	}, func() {}
}
