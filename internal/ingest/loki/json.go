package loki

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// jsonReader has a parser for each depth, since what one gives is valid only until it is used again.
type jsonReader struct {
	request, streams, stream, values, parts, labels format.ObjectParser
	sourceLabel                                     string
	sink                                            Sink
}

// ReadJSON reads {"streams": [{"stream": labels, "values": [[nanoseconds, line, metadata], …]}, …]}.
func ReadJSON(request []byte, sourceLabel string, sink Sink) error {
	r := jsonReader{sourceLabel: sourceLabel, sink: sink}
	r.request.MaxFields, r.stream.MaxFields, r.labels.MaxFields = maxLabels, maxLabels, maxLabels
	fields, err := r.request.Parse(request)
	if err != nil {
		return malformed(err)
	}
	streams := member(fields, "streams")
	if streams == nil {
		return malformed(errors.New("it has no streams"))
	}
	for stream, err := range r.streams.Elements(streams) {
		if err != nil {
			return malformed(err)
		}
		if err := r.readStream(stream.Text); err != nil {
			return err
		}
	}
	return nil
}

func member(fields []format.Field, name string) []byte {
	if i := slices.IndexFunc(fields, func(f format.Field) bool { return string(f.Name) == name }); i >= 0 {
		return fields[i].Text
	}
	return nil
}

func (r *jsonReader) readStream(object []byte) error {
	fields, err := r.stream.Parse(object)
	if err != nil {
		return malformed(err)
	}
	values := member(fields, "values")
	if values == nil {
		return malformed(errors.New("a stream has no values"))
	}
	l, problem := r.readLabels(member(fields, "stream"))
	s := newStream(l, r.sourceLabel)
	for value, err := range r.values.Elements(values) {
		if err != nil {
			return malformed(err)
		}
		e, ok := r.readEntry(value.Text)
		if ok && problem == nil {
			err = r.sink.Append(s.row(e.at, e.line, e.metadata))
		} else {
			raw := slices.Concat(member(fields, "stream"), []byte(" "), value.Text)
			err = r.sink.Reject(s.source.Bytes, raw, cmp.Or(problem, errNoEntry))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readLabels takes any value as it is written, since some clients leave numbers bare.
func (r *jsonReader) readLabels(object []byte) (labels, error) {
	if object == nil {
		return nil, nil
	}
	fields, err := r.labels.Parse(object)
	l := make(labels, len(fields))
	for _, f := range fields {
		l[string(f.Name)] = string(f.Text)
	}
	return l, err
}

var errNoEntry = errors.New(`the entry is not like ["1142432405000000000", "line"]`)

type entry struct {
	at       time.Time
	line     []byte
	metadata labels
}

func (r *jsonReader) readEntry(array []byte) (e entry, ok bool) {
	parts := 0
	for part, err := range r.parts.Elements(array) {
		switch parts++; {
		case err != nil:
		case parts == 1:
			var nanos int64
			nanos, err = strconv.ParseInt(string(part.Text), 10, 64)
			e.at = time.Unix(0, nanos)
		case parts == 2:
			e.line = slices.Clone(part.Text)
		case parts == 3:
			e.metadata, err = r.readLabels(part.Text)
		}
		if err != nil {
			return e, false
		}
	}
	return e, parts == 2 || parts == 3
}
