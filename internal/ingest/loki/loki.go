// Package loki reads the requests of Loki's push API, in JSON and in protobuf.
package loki

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/protobuf"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Table is where the entries go.
var Table = &schema.Table{Name: "loki_logs", Source: 0, Time: 1, Columns: []schema.Column{
	{Name: "source", Type: schema.Text}, {Name: "time", Type: schema.Timestamp}, {Name: "message", Type: schema.Text},
	{Name: "labels", Type: schema.JSON}, {Name: "metadata", Type: schema.JSON},
}}

// Sink takes the entries.
type Sink interface {
	// Append takes a row of Table, whose source is NULL if the stream names none.
	Append(row []schema.Value) error
	Reject(source, raw []byte, cause error) error
}

type labels map[string]string

// json returns NULL for none.
func (l labels) json() schema.Value {
	if len(l) == 0 {
		return schema.Value{}
	}
	object, separator := []byte{}, byte('{')
	for _, name := range slices.Sorted(maps.Keys(l)) {
		object = append(schema.AppendJSONString(append(object, separator), charset.Mend([]byte(name))), ':')
		object, separator = schema.AppendJSONString(object, charset.Mend([]byte(l[name]))), ','
	}
	return schema.Value{Type: schema.JSON, Bytes: append(object, '}')}
}

// stream is what the entries of one have in common.
type stream struct{ source, labels schema.Value }

// newStream takes the source from the label that the user has named, if any.
func newStream(l labels, sourceLabel string) stream {
	s, names := stream{labels: l.json()}, []string{"host", "instance", "job"}
	if sourceLabel != "" {
		names = []string{sourceLabel}
	}
	if i := slices.IndexFunc(names, func(name string) bool { return l[name] != "" }); i >= 0 {
		s.source = schema.TextValue(l[names[i]])
	}
	return s
}

func (s stream) row(at time.Time, line []byte, metadata labels) []schema.Value {
	message := schema.Value{Type: schema.Text, Bytes: charset.Mend(line)}
	return []schema.Value{s.source, schema.TimeValue(at), message, s.labels, metadata.json()}
}

// maxLabels limits those of a stream, and the metadata of an entry.
const maxLabels = 10_000

var errTooManyLabels = fmt.Errorf("a stream or an entry has more than %d labels", maxLabels)

// ReadProtobuf reads a PushRequest.
func ReadProtobuf(request []byte, sourceLabel string, sink Sink) error {
	var r protobuf.Reader
	for message := range r.Each(request, 1) {
		written := string(r.Last(message, 1).Bytes)
		l, problem := parseLabels(written)
		s := newStream(l, sourceLabel)
		for entry := range r.Each(message, 2) {
			stamp, line, metadata := r.Last(entry, 1).Bytes, r.Last(entry, 2).Bytes, labels(nil)
			at := time.Unix(int64(r.Last(stamp, 1).Word), int64(int32(r.Last(stamp, 2).Word)))
			for pair := range r.Each(entry, 3) {
				if metadata == nil {
					metadata = labels{}
				}
				metadata[string(r.Last(pair, 1).Bytes)] = string(r.Last(pair, 2).Bytes)
				if len(metadata) > maxLabels {
					return malformed(errTooManyLabels)
				}
			}
			var err error
			if problem == nil {
				err = sink.Append(s.row(at, line, metadata))
			} else {
				raw := fmt.Appendf(nil, "%s %s %s", written, at.UTC().Format(time.RFC3339Nano), line)
				err = sink.Reject(nil, raw, problem)
			}
			if err != nil {
				return err
			}
		}
	}
	return malformed(r.Err)
}

func malformed(err error) error {
	if err == nil {
		return nil
	}
	return refusal.Errorf(refusal.BadRequest, "the body is no push request: %w", err)
}

// parseLabels reads {name="value", …}. A name may be quoted too.
func parseLabels(written string) (labels, error) {
	l := labels{}
	rest, ok := strings.CutPrefix(strings.TrimSpace(written), "{")
	for rest = strings.TrimSpace(rest); ok && rest != "}"; rest = strings.TrimLeft(rest, ", ") {
		name, after, quoted := cutQuoted(rest)
		if quoted {
			rest, ok = strings.CutPrefix(strings.TrimSpace(after), "=")
		} else {
			name, rest, ok = strings.Cut(rest, "=")
		}
		if ok {
			l[strings.TrimSpace(name)], rest, ok = cutQuoted(strings.TrimSpace(rest))
		}
		if len(l) > maxLabels {
			return nil, errTooManyLabels
		}
	}
	if !ok {
		return nil, fmt.Errorf(`the labels %s are not like {name="value"}`, refusal.Excerpt(written))
	}
	return l, nil
}

func cutQuoted(s string) (text, rest string, ok bool) {
	quoted, err := strconv.QuotedPrefix(s)
	if err == nil {
		text, err = strconv.Unquote(quoted)
	}
	return text, s[len(quoted):], err == nil
}
