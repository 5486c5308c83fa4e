// Package cpus says how many cores there are, which the runtime's count of its processors may then exceed.
package cpus

import (
	"runtime"
	"sync"
)

var count = runtime.GOMAXPROCS(0)

// Count returns how many pieces of work the process can do at once.
func Count() int { return count }

// Oversubscribe gives the runtime two processors more than that. A thread that waits for the disk can keep its
// processor for 10 ms, in which a goroutine that is ready would else wait beside an idle core.
var Oversubscribe = sync.OnceFunc(func() { runtime.GOMAXPROCS(count + 2) })
