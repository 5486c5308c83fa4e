package logs

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

var (
	errNotCRI    = errors.New("the line is not a CRI log's: time, stdout or stderr, F or P, message")
	errNotDocker = errors.New(
		`the object is not from Docker's json-file log, which has "log", "time" and a "stream" of stdout or stderr`)

	streams = [...]string{"stdout", "stderr"}
)

// fragment is one line of a container's log. Runtimes cut a long message into several, and the two streams interleave.
type fragment struct {
	time, text []byte
	stream     int
	partial    bool
	// others is as in fields.
	others []byte
}

// fragmentParser gives a fragment that is valid until its next call.
type fragmentParser func(line []byte) (fragment, error)

func newDockerParser() fragmentParser { return new(dockerParser).parse }

func parseCRI(line []byte) (f fragment, err error) {
	f.time, line = word(line)
	stream, line := word(line)
	tags, text := word(line)
	tag, _, _ := bytes.Cut(tags, []byte(":"))
	f.stream, f.partial, f.text = slices.Index(streams[:], string(stream)), string(tag) == "P", text
	if f.stream < 0 || !f.partial && string(tag) != "F" || !hasShape(f.time, "0000-00-00T") {
		return f, errNotCRI
	}
	return f, nil
}

type dockerParser struct {
	object format.ObjectParser
	others []byte
}

func (p *dockerParser) parse(line []byte) (fragment, error) {
	entry, err := p.object.Parse(line)
	if err != nil {
		return fragment{}, err
	}
	f := fragment{stream: -1}
	p.others = p.others[:0]
	for _, e := range entry {
		switch name, isString := string(e.Name), e.Kind == format.String; {
		case name == "log" && isString && f.text == nil:
			f.text = e.Text
		case name == "time" && isString && f.time == nil:
			f.time = e.Text
		case name == "stream" && isString && f.stream < 0:
			f.stream = slices.Index(streams[:], string(e.Text))
		default:
			p.others = appendValue(format.AppendName(p.others, e.Name), e)
		}
	}
	if f.stream < 0 || f.text == nil || len(f.time) == 0 {
		return f, errNotDocker
	}
	text, ended := bytes.CutSuffix(f.text, []byte("\n"))
	if f.partial, f.others = !ended, p.others; ended {
		f.text = bytes.TrimSuffix(text, []byte("\r")) // from a terminal
	}
	return f, nil
}

// wholeMessages returns the last place at which neither stream is inside a message.
func wholeMessages(t text, parse func([]byte) (fragment, error)) (whole int) {
	var open [len(streams)]bool
	at := 0
	for line := range bytes.SplitAfterSeq(t.b, []byte{t.end}) {
		if f, err := parse(cleanLine(line)); err == nil {
			open[f.stream] = f.partial
		}
		at += len(line)
		if !open[0] && !open[1] {
			whole = at
		}
	}
	return whole
}

// containerReader joins fragments. A message has the time and place of its first, and comes when its last is read.
type containerReader struct {
	*format.Lines
	parse    func([]byte) (fragment, error)
	messages [len(streams)]message
	fields   fields
	record   format.Record
}

type message struct {
	open                    bool
	line, offset            int64
	time, text, others, raw []byte
}

func (r *containerReader) Next() (*format.Record, error) {
	for {
		line, err := r.Lines.Next()
		switch {
		case err != nil:
			return nil, err
		case line == nil:
			return r.unfinished(), nil
		case isBlank(line):
			continue
		}
		f, problem := r.parse(line.Text)
		if line.TooLong {
			problem = format.ErrTooLong
		}
		if problem != nil {
			r.record = format.Record{Line: line.Number, Offset: line.Offset, Raw: line.Text, Problem: problem}
			if line.Unended {
				r.record.End = format.CutShort
			}
			return &r.record, nil
		}
		m := &r.messages[f.stream]
		m.add(line, f)
		if !f.partial || len(m.raw) > format.MaxRecordBytes {
			end := format.Ended
			if line.Unended {
				end = format.Unended
			}
			return r.close(f.stream, end), nil
		}
	}
}

func (m *message) add(line *format.Line, f fragment) {
	if m.open {
		m.text, m.raw = append(m.text, f.text...), append(append(m.raw, '\n'), line.Text...)
		return
	}
	*m = message{
		open: true, line: line.Number, offset: line.Offset,
		time: append(m.time[:0], f.time...), text: append(m.text[:0], f.text...),
		others: append(m.others[:0], f.others...), raw: append(m.raw[:0], line.Text...),
	}
}

// unfinished returns a message whose end never came, or nil.
func (r *containerReader) unfinished() *format.Record {
	for stream, m := range r.messages {
		if m.open {
			return r.close(stream, format.CutShort)
		}
	}
	return nil
}

func (r *containerReader) close(stream int, end format.End) *format.Record {
	m, f := &r.messages[stream], &r.fields
	m.open = false
	f.reset()
	f.add("time", format.String, m.time)
	f.text("stream", f.keep(streams[stream]))
	f.add("message", format.String, m.text)
	f.others = append(f.others, m.others...)
	r.record = format.Record{Line: m.line, Offset: m.offset, Fields: f.finish(), Raw: m.raw, End: end}
	return &r.record
}

// containerPaths are where the kubelet and Docker keep logs. Docker shows 12 digits of an id.
var containerPaths = []*regexp.Regexp{
	regexp.MustCompile(
		`(?:^|/)(?P<namespace>[^/_]+)_(?P<pod>[^/_]+)_[0-9a-f-]{32,36}/(?P<container>[^/]+)/\d+\.log[^/]*$`),
	regexp.MustCompile(`(?:^|/)(?P<pod>[^/_]+)_(?P<namespace>[^/_]+)_(?P<container>[^/]+)-[0-9a-f]{64}\.log[^/]*$`),
	regexp.MustCompile(`(?:^|/)(?P<container>[0-9a-f]{12})[0-9a-f]{52}(?:-json\.log[^/]*|/[^/]+)$`),
}

// FromPath returns what a file's path says of all its records, by column.
func (d *Dialect) FromPath(path string) map[string]string {
	facts := map[string]string{}
	// In the formats that name their own fields, a column called file is theirs.
	if d.columns != nil || d.name == Regex && !slices.Contains(d.Groups(), "file") {
		facts["file"] = path
	}
	if d.fragments == nil {
		return facts
	}
	for _, pattern := range containerPaths {
		if m := pattern.FindStringSubmatch(strings.ReplaceAll(path, `\`, "/")); m != nil {
			for i, name := range pattern.SubexpNames()[1:] {
				facts[name] = m[i+1]
			}
			break
		}
	}
	return facts
}
