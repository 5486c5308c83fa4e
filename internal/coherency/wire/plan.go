package wire

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/coherency"
)

// PlansHeader says that the client of a watch can follow plans. It holds Version, and then
// the relays to avoid: "1 4711=10s 4712=40s".
//
// The stream may then carry three more events. A plan takes the place of values until the next
// plan, void, value or degraded event. The first event is never a plan, nor is that after degraded.
const PlansHeader = "Hitherto-Plans"

const (
	// PlanEvent carries a Plan.
	PlanEvent = "plan"
	// VoidEvent ends a plan while the next value is being computed.
	VoidEvent = "void"
	// ReportEvent is a keep-alive that carries a newer report for the values of a plan.
	ReportEvent = "report"
)

// Avoid says for how long a client wants nothing to do with each of some relays.
type Avoid map[coherency.NodeID]time.Duration

// Header returns the value of PlansHeader.
func (a Avoid) Header() string {
	header := []byte(Version)
	for id, d := range a {
		header = fmt.Appendf(header, " %d=%ds", id, d.Round(time.Second)/time.Second)
	}
	return string(header)
}

// ParsePlansHeader reports whether a client can follow the plans of this version.
func ParsePlansHeader(header string) (Avoid, bool) {
	fields := strings.Fields(header)
	if len(fields) == 0 || fields[0] != Version {
		return nil, false
	}
	avoid := Avoid{}
	for _, field := range fields[1:] {
		var id coherency.NodeID
		var seconds uint32
		if _, err := fmt.Sscanf(field, "%d=%ds", &id, &seconds); err != nil {
			return nil, false
		}
		avoid[id] = time.Duration(seconds) * time.Second
	}
	return avoid, true
}

// A Plan tells a client how to put a watch's values together from feeds.
type Plan struct {
	Epoch Epoch `json:"epoch"`
	// Value is a value event, of which the plan changes only Cells.
	Value json.RawMessage `json:"value"`
	Feeds []PlanFeed      `json:"feeds"`
	Cells []Cell          `json:"cells"`
}

// A PlanFeed is a feed to open.
type PlanFeed struct {
	From  Peer             `json:"from"`
	Parts []coherency.Part `json:"parts"`
}

// A Cell is one number of the answer.
type Cell struct {
	Row    int `json:"row"`
	Column int `json:"column"`
	// Scale is the digits after the point that the cell is rounded to, for which its bounds leave room,
	// or -1 for a float.
	Scale int       `json:"scale"`
	Parts []PartRef `json:"parts"`
	// Combine gives the cell. Its items are indices into Parts.
	Combine coherency.Cell `json:"combine"`
}

// A PartRef is a feed of a plan, and a part of that.
type PartRef struct {
	Feed int `json:"feed"`
	Part int `json:"part"`
}

// Value computes the cell from the parts of each feed.
func (c Cell) Value(parts [][]float64) float64 {
	return c.Combine.Value(func(i coherency.Item) float64 { return parts[c.Parts[i].Feed][c.Parts[i].Part] })
}
