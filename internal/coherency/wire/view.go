package wire

import "encoding/json"

// StateEvent carries a State. Any other event on the stream of a view is a keep-alive.
const StateEvent = "state"

// State is that of a watch or a view: it has a Value, or else is Degraded.
type State struct {
	Value    json.RawMessage `json:"value,omitempty"`
	Degraded string          `json:"degraded,omitempty"`
	// Tag makes the ETag of a view's value.
	Tag string `json:"tag,omitempty"`
}
