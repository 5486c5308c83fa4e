package wire

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/coherency"
)

// MaxHolds is how many one relay may have.
const MaxHolds = 256

// A Hold is the items that a relay wants, and how closely.
type Hold struct {
	Table     string  `json:"table"`
	Column    string  `json:"column"`
	Where     string  `json:"where,omitempty"`
	Tolerance float64 `json:"tolerance"`
}

// A Poll says that a relay is alive, and waits up to a Beat for other orders than it has.
// A relay that the server does not know, or has given up on, is registered under a new ID.
type Poll struct {
	Epoch Epoch            `json:"epoch"`
	ID    coherency.NodeID `json:"id"`
	// Revision is that of the relay's orders, and Ready is set if it holds all that they name.
	Revision int  `json:"revision"`
	Ready    bool `json:"ready"`

	// A URL whose host is 0.0.0.0 or :: stands for the address that the poll comes from.
	URL    string `json:"url"`
	Fanout int    `json:"fanout"`
	Holds  []Hold `json:"holds"`
}

// Orders are a relay's place in the trees.
type Orders struct {
	Epoch    Epoch            `json:"epoch"`
	ID       coherency.NodeID `json:"id"`
	Revision int              `json:"revision"`
	// Links is left out if the relay has this revision already.
	Links []Link `json:"links,omitempty"`
	// Problems say, for people, which holds come to nothing just now.
	Problems []string `json:"problems,omitempty"`
}

// A Link says where to get some items. Parent and Standby hold each of them at least as closely.
type Link struct {
	Parent    Peer             `json:"parent"`
	Standby   *Peer            `json:"backup,omitempty"`
	Tolerance float64          `json:"tolerance"`
	Items     []coherency.Item `json:"items"`
}

// Equal reports whether two links are the same in every way.
func (l Link) Equal(other Link) bool {
	return l.Parent == other.Parent && l.Tolerance == other.Tolerance && slices.Equal(l.Items, other.Items) &&
		(l.Standby == other.Standby || l.Standby != nil && other.Standby != nil && *l.Standby == *other.Standby)
}
