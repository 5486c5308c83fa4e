package db

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
)

const maxProblem = 1000

// UploadOptions are the URL parameters of an upload. docs/http.md says what each means.
type UploadOptions struct {
	Source string
	// Through is nil to let the rows vouch, and points to recency.Never to leave recency alone.
	Through *recency.Instant
	// Tables is nil to vouch for all.
	Tables     []string
	TableIDs   []schema.TableID
	Sent       time.Time
	Interval   time.Duration
	Stream     string
	Batch      int64
	After      schema.Seq
	Quarantine bool
	Problem    string
	// UploadWins and Undelete are as in storage.Terms.
	UploadWins, Undelete bool
	Priority             pace.Priority
	// By is who sends it.
	By access.Grant

	// statement is set if SQL makes it.
	statement bool
}

// onStream reports whether the upload has one. An interval opens one even if it has no name.
func (o UploadOptions) onStream() bool { return o.Stream != "" || o.Interval > 0 }

// isOwnAgent reports whether the stream is one on which a source's agent sends its rows, as are agent and agent.low.
func (o UploadOptions) isOwnAgent() bool {
	rest, named := strings.CutPrefix(o.Stream, "agent")
	return named && o.Source != "" && (rest == "" || rest[0] == '.' || rest[0] == '-')
}

func (o UploadOptions) terms() storage.Terms {
	terms := storage.Terms{ByUpload: o.UploadWins, Undelete: o.Undelete}
	if o.Batch > 0 {
		owner, stream := recency.PositionKey(o.By.Sources, o.Source, o.Stream)
		terms.Stream = owner + "\t" + stream
	}
	return terms
}

func (o UploadOptions) validate() error {
	for what, name := range map[string]string{"source": o.Source, "stream": o.Stream} {
		if name != "" {
			if err := schema.CheckName(what, name); err != nil {
				return err
			}
		}
	}
	switch {
	case o.Batch < 0 || o.Batch > 0 && o.Stream == "":
		return errors.New("batch counts from 1, and needs a stream")
	case o.Interval != 0 && o.Interval < time.Millisecond:
		return errors.New("interval must be at least 1ms")
	case o.Problem != "" && (o.Source == "" || o.Interval == 0):
		return errors.New("problem needs source and interval")
	case len(o.Problem) > maxProblem || !utf8.ValidString(o.Problem):
		return fmt.Errorf("problem must be UTF-8 text of at most %d bytes", maxProblem)
	}
	return nil
}
