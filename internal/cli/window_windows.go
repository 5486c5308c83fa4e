package cli

import (
	"errors"
	"os"
)

// Windows has no such signals. A new size shows at the watch's next sign of life.
func notifyOfWindow(_, _ chan<- os.Signal) {}

func suspend() error { return errors.ErrUnsupported }
