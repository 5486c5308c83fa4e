package wire

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/coherency"
)

// An Epoch names one run of a server. Items mean nothing in another.
type Epoch uint64

// A Peer is a relay, or the server, whose URL is empty since everyone has their own way to it.
type Peer struct {
	ID  coherency.NodeID `json:"id"`
	URL string           `json:"url,omitempty"`
}

func (p Peer) String() string {
	if p.ID == coherency.Server {
		return "the server"
	}
	return "relay " + p.URL
}

// A FeedRequest asks a node to keep the sender informed of some parts.
// It names the node, since another may have taken over the address.
type FeedRequest struct {
	Epoch Epoch            `json:"epoch"`
	Node  coherency.NodeID `json:"node"`
	Parts []coherency.Part `json:"parts"`
}

// UpdateEvent is the only event of a feed.
const UpdateEvent = "update"

// An Update brings the parts that have moved: all in the first, and none in a keep-alive.
// With it, the last reading of every part takes account of the uploads through Seq.
type Update struct {
	Seq      int64     `json:"seq"`
	Readings []Reading `json:"readings,omitempty"`
}

// A Reading stays within Bound of the truth until the next of its part. That is the bound which
// was asked for, unless the node cannot keep it just now. It is infinite if the node knows nothing.
type Reading struct {
	Part  int   `json:"part"`
	Value Float `json:"value"`
	Bound Float `json:"bound"`
}

// Float is a number whose JSON may also be "NaN", "+Inf" or "-Inf".
type Float float64

// MarshalJSON loses no precision.
func (f Float) MarshalJSON() ([]byte, error) {
	x := float64(f)
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Appendf(nil, `"%v"`, x), nil
	}
	return json.Marshal(float64(f))
}

// UnmarshalJSON reads what MarshalJSON writes.
func (f *Float) UnmarshalJSON(data []byte) (err error) {
	*(*float64)(f), err = strconv.ParseFloat(strings.Trim(string(data), `"`), 64)
	return err
}
