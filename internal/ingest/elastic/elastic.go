// Package elastic reads the body of Elasticsearch's bulk API: a line with an action, and then one with its document.
package elastic

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// The fields that a document gets from its action.
const (
	IndexField = "_index"
	IDField    = "_id"
)

// Item is an action.
type Item struct {
	// ID is "" if it has none.
	Action, Index, ID string
	// Document is the action itself, if that has none. Line is its number.
	Document []byte
	Line     int64
}

// Adds reports whether it brings a whole document.
func (item Item) Adds() bool { return item.Action == "index" || item.Action == "create" }

var (
	actions = []string{"index", "create", "update", "delete"}
	// dateSuffix is as in logs-2006.03.15, logs_2006-03 and logs-20060315.
	dateSuffix = regexp.MustCompile(`[-_.](19|20)\d\d([-_.]\d\d?([-_.]\d\d?){0,2}|\d{4})$`)
)

// Undated returns the name of an index without its date.
func Undated(index string) string { return dateSuffix.ReplaceAllString(index, "") }

// Parse returns the items of a body. index is that of those which name none.
// An action that is malformed is an error, since it is then not known which lines are documents.
func Parse(body []byte, index string) (items []Item, err error) {
	parser := actionParser{outer: newParser(), inner: newParser()}
	var number int64
	awaited := false
	for line := range bytes.Lines(body) {
		number++
		switch line = bytes.TrimSpace(line); {
		case awaited:
			last := &items[len(items)-1]
			last.Document, last.Line, awaited = line, number, false
		case len(line) > 0:
			item := Item{Index: index, Document: line, Line: number}
			if err := parser.parse(&item); err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
			items, awaited = append(items, item), item.Action != "delete"
		}
	}
	// A last line with no end may be all there, but then it is whole JSON.
	if awaited || len(items) > 0 && !bytes.HasSuffix(body, []byte("\n")) && !parser.isWhole(items[len(items)-1]) {
		return nil, fmt.Errorf("line %d: the body is cut short", number)
	}
	return items, nil
}

func newParser() format.ObjectParser { return format.ObjectParser{MaxFields: 100_000} }

type actionParser struct {
	outer, inner format.ObjectParser
	// index spares each item a copy of the name.
	index string
}

func (p *actionParser) isWhole(item Item) bool {
	_, err := p.outer.Parse(item.Document)
	return err == nil
}

func (p *actionParser) parse(item *Item) error {
	fields, err := p.outer.Parse(item.Document)
	action := slices.IndexFunc(actions, func(name string) bool {
		return len(fields) == 1 && string(fields[0].Name) == name
	})
	if err == nil && action >= 0 {
		fields, err = p.inner.Parse(fields[0].Text)
	}
	if err != nil || action < 0 || !utf8.Valid(item.Document) {
		return fmt.Errorf(`%s is not an action such as {"index": {}}`, refusal.Excerpt(item.Document))
	}
	item.Action = actions[action]
	for _, f := range fields {
		switch {
		case f.Kind == format.Null:
		case string(f.Name) == IDField:
			item.ID = string(f.Text)
		case string(f.Name) == IndexField:
			if p.index != string(f.Text) {
				p.index = string(f.Text)
			}
			item.Index = p.index
		}
	}
	if item.Index == "" {
		return errors.New("the action names no _index, and nor does the URL")
	}
	return nil
}

var errNoAddition = errors.New("only the actions index and create are supported")

// Records yields the documents of some items, with the ids that they have.
// If their table is keyed, all get one, and also their index, within which it counts.
func Records(items []*Item, isKeyed func() bool) iter.Seq2[*format.Record, error] {
	return func(yield func(*format.Record, error) bool) {
		parser, keyed := newParser(), isKeyed()
		for _, item := range items {
			r := format.Record{Line: item.Line, Offset: format.NoOffset, Raw: item.Document}
			if !utf8.Valid(r.Raw) {
				r.Raw = charset.Mend(r.Raw) // rsyslog passes on whatever bytes it was given
			}
			switch r.Fields, r.Problem = parser.Parse(r.Raw); {
			case !item.Adds():
				r.Problem = errNoAddition
			case len(r.Raw) > format.MaxRecordBytes:
				r.Problem = format.ErrTooLong
			case item.ID != "":
				r.Give(IDField, []byte(item.ID))
			case keyed:
				r.Give(IDField, []byte(rand.Text()))
			}
			if keyed {
				r.Give(IndexField, []byte(item.Index))
			}
			if !yield(&r, nil) {
				return
			}
		}
	}
}
