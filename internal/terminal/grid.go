package terminal

import (
	"bufio"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"
)

const (
	// A grid sets its widths from its first rows, so that a long answer still streams.
	measuredRows  = 1000
	measuredBytes = 4 << 20
	// maxPadding keeps one long cell from pushing all other rows apart.
	maxPadding = 120
)

// grid prints rows in aligned columns.
type grid struct {
	w *bufio.Writer
	// right marks the columns that are aligned right.
	right  []bool
	widths []int
	// held has the rows that wait for the widths. It is nil once they are printed.
	held      [][]string
	heldBytes int
	// err is the first failure to write, which flush returns.
	err error
}

func newGrid(w io.Writer, header []string, right []bool) *grid {
	g := &grid{w: bufio.NewWriter(w), right: right, widths: make([]int, len(header)), held: [][]string{}}
	g.add(header...)
	return g
}

// add takes over the cells.
func (g *grid) add(cells ...string) {
	for i := range cells {
		cells[i] = Escape(cells[i])
	}
	if g.held == nil {
		g.print(cells)
		return
	}
	for i, cell := range cells {
		g.widths[i], g.heldBytes = max(g.widths[i], min(maxPadding, runewidth.StringWidth(cell))), g.heldBytes+len(cell)
	}
	g.held = append(g.held, cells)
	if len(g.held) > measuredRows || g.heldBytes > measuredBytes {
		g.err = g.flush()
	}
}

func (g *grid) print(cells []string) {
	for i, cell := range cells {
		switch {
		case i < len(g.right) && g.right[i]:
			cells[i] = runewidth.FillLeft(cell, g.widths[i])
		case i < len(cells)-1:
			cells[i] = runewidth.FillRight(cell, g.widths[i])
		}
	}
	_, g.err = g.w.WriteString(" " + strings.Join(cells, " | ") + "\n")
}

func (g *grid) flush() error {
	for _, cells := range g.held {
		g.print(cells)
	}
	g.held = nil
	return g.w.Flush()
}
