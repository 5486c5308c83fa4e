package terminal_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func TestWatchPlan(t *testing.T) {
	got := terminal.WatchPlan(&client.WatchPlan{Route: client.RouteRelayed, CellCount: 3, Cells: []client.CellPlan{{
		Column: "worth", Bound: 80, Least: 75, Messages: 1.5, PerItemMessages: 12.3456,
		Parts: []client.PartPlan{
			{
				Relay: "http://d1", Items: []string{"a", "b", "c", "d", "e"}, ItemCount: 30, Floor: 55, Bound: 57.30012,
				Messages: 1,
			},
			{Items: []string{"p[\x1b].x"}, ItemCount: 1, Bound: 22.69988, Messages: 0.5},
		},
	}}})
	const want = `A watch would be compiled, and put together from relays.

worth in row 1, within 80. The least that the relays could give is 75.
 from       | floor | bound | messages/s | items
 http://d1  |    55 |  57.3 |          1 | a, b, c, d and 26 more
 the server |     0 |  22.7 |        0.5 | p[\x1b].x
About 1.5 messages a second, against 12.35 for a subscription to each item.

And 2 more cells.
`
	if got != want {
		t.Errorf("got\n%s", got)
	}
}
