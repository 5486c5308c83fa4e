package terminal

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/client"
)

const shownCells, shownParts, shownItems = 5, 20, 4

// WatchPlan says how a watch would be served.
func WatchPlan(p *client.WatchPlan) string {
	var b strings.Builder
	switch p.Route {
	case client.RouteAny:
		fmt.Fprintf(&b, "A watch would run the query again after each upload that may change it.\n"+
			"It is not compiled: %s.\n", Escape(p.Why))
	case client.RouteCompiled:
		fmt.Fprintf(&b, "A watch would be compiled, and served by the server.\nIt uses no relay: %s.\n", Escape(p.Why))
	default:
		b.WriteString("A watch would be compiled, and put together from relays.\n")
	}
	shown := p.Cells[:min(len(p.Cells), shownCells)]
	for _, c := range shown {
		name := Escape(c.Column)
		if p.CellCount > 1 {
			name += fmt.Sprint(" in row ", c.Row+1)
		}
		fmt.Fprintf(&b, "\n%s, within %s. The least that the relays could give is %s.\n",
			name, figure(c.Bound), figure(c.Least))
		if p.Route == client.RouteRelayed {
			writeParts(&b, c)
		}
	}
	if more := p.CellCount - len(shown); more > 0 {
		fmt.Fprintf(&b, "\nAnd %s.\n", Count(more, "more cell"))
	}
	return b.String()
}

func writeParts(b *strings.Builder, c client.CellPlan) {
	g := newGrid(b, []string{"from", "floor", "bound", "messages/s", "items"}, []bool{false, true, true, true})
	for _, part := range c.Parts[:min(len(c.Parts), shownParts)] {
		items := strings.Join(part.Items[:min(len(part.Items), shownItems)], ", ")
		if part.ItemCount > shownItems {
			items += fmt.Sprintf(" and %d more", part.ItemCount-shownItems)
		}
		g.add(cmp.Or(part.Relay, "the server"), figure(part.Floor), figure(part.Bound), figure(part.Messages), items)
	}
	_ = g.flush() // a builder takes any write
	if more := len(c.Parts) - shownParts; more > 0 {
		fmt.Fprintf(b, " and %s\n", Count(more, "more part"))
	}
	fmt.Fprintf(b, "About %s messages a second, against %s for a subscription to each item.\n",
		figure(c.Messages), figure(c.PerItemMessages))
}

// figure writes four significant digits, with an exponent only for what is very large or small.
func figure(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 4, 64), 64) // it was just written
	return strconv.FormatFloat(rounded, 'g', -1, 64)
}
