package pace

import (
	"fmt"

	"github.com/hitherto-db/hitherto/client"
)

// Priority says which uploads go first when there is not room for all. The zero value is Normal.
type Priority int8

// From the last to the first. No sender asks for Heartbeat: it is that of any upload with no rows.
const (
	Low Priority = iota - 1
	Normal
	High
	Heartbeat
)

// ParsePriority takes "" for Normal.
func ParsePriority(text string) (Priority, error) {
	p, err := client.ParsePriority(text)
	return map[client.Priority]Priority{client.Low: Low, client.High: High}[p], err
}

func (p Priority) String() string {
	if p == Heartbeat {
		return "heartbeat"
	}
	return fmt.Sprint(client.Priorities[p-Low])
}

// Share is how much of any limit on waiting work may be used up before its uploads are refused.
func (p Priority) Share() float64 { return 1 + float64(p)/2 }

// Each holds a value for each priority.
type Each[T any] [Heartbeat - Low + 1]T

// Of returns that of one.
func (e *Each[T]) Of(p Priority) *T { return &e[p-Low] }
