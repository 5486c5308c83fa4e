package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Survey learns from all the records of a file what type each field can have, and how it is spelled.
type Survey struct {
	// yearless is times without its Now.
	times, yearless Times
	// table is nil if one is to be inferred.
	table *schema.Table
	// commaSeparated describes the file that is being read.
	commaSeparated bool
	// Fields are in the order in which they first appeared.
	Fields []*FieldSurvey
	// Problem is what was wrong with the first malformed record.
	Problem error
	byName  map[string]*FieldSurvey
	records int64
}

// FieldSurvey holds what the values of one field have ruled out so far.
type FieldSurvey struct {
	Name string
	// declared is the type that a file gives it, if any does.
	declared schema.Type
	// record is the number of the last that had the field.
	record int64

	values, nullWords, nested, strings, bools int64
	findings
	numbers numberSurvey
	// timeName is set for a field with a name such as ts, and times then counts its values that can be times.
	timeName bool
	times    int64
}

// findings are each set for good by one value.
type findings struct {
	notBool, notTime bool
	// dayFirst and monthFirst are set by a date that reads only that way.
	dayFirst, monthFirst bool
	// notCompactHour is set by a value that is not like 2006031514.
	notCompactHour bool
}

// NewSurvey starts a survey of files for a table, which is nil if it does not exist yet.
func NewSurvey(table *schema.Table, times Times) *Survey {
	yearless := times
	yearless.Now = time.Time{}
	return &Survey{table: table, times: times, yearless: yearless, byName: map[string]*FieldSurvey{}}
}

// AddHeader starts a file. It takes in the names that a reader knows before any record,
// so that a file with no rows has columns too.
func (s *Survey) AddHeader(r Reader) {
	csv, ok := r.(*csvReader)
	if s.commaSeparated = !ok || csv.separator == ','; ok {
		for i, name := range csv.names {
			s.field(i, name)
		}
	}
}

// AddNames takes in fields that records may have, even if none does.
func (s *Survey) AddNames(names []string) {
	for i, name := range names {
		s.field(i, []byte(name))
	}
}

// AddColumns takes in fields whose types a file declares. They are not inferred.
func (s *Survey) AddColumns(columns []schema.Column) error {
	for i, c := range columns {
		f := s.field(i, []byte(c.Name))
		if f.declared != schema.Null && f.declared != c.Type {
			return fmt.Errorf("column %s is %s here, and %s in an earlier file; create the table first",
				refusal.Excerpt(c.Name), c.Type, f.declared)
		}
		f.declared = c.Type
	}
	return nil
}

func (s *Survey) field(position int, name []byte) *FieldSurvey {
	if position < len(s.Fields) && s.Fields[position].Name == string(name) {
		return s.Fields[position]
	}
	key := schema.FoldCase(string(name))
	if s.byName[key] == nil {
		s.byName[key] = &FieldSurvey{Name: string(name), timeName: slices.Contains(timeNames, key)}
		s.Fields = append(s.Fields, s.byName[key])
	}
	return s.byName[key]
}

// Fork returns a survey for later records, to be taken on another goroutine.
// It knows what s has ruled out, but has counted nothing.
func (s *Survey) Fork() *Survey {
	fork := NewSurvey(s.table, s.times)
	fork.commaSeparated = s.commaSeparated
	for _, f := range s.Fields {
		own := &FieldSurvey{Name: f.Name, findings: f.findings, numbers: f.numbers}
		own.numbers.point.fitting, own.numbers.comma.fitting = 0, 0
		fork.Fields, fork.byName[schema.FoldCase(f.Name)] = append(fork.Fields, own), own
	}
	return fork
}

// Join takes in what a fork has learnt, but for which field is a log's time.
func (s *Survey) Join(fork *Survey) {
	s.Problem = cmp.Or(s.Problem, fork.Problem)
	for i, more := range fork.Fields {
		if len(s.Fields) > schema.MaxColumns+1 {
			return
		}
		f := s.field(i, []byte(more.Name))
		f.values, f.nullWords = f.values+more.values, f.nullWords+more.nullWords
		f.nested, f.strings, f.bools = f.nested+more.nested, f.strings+more.strings, f.bools+more.bools
		f.notBool, f.notTime = f.notBool || more.notBool, f.notTime || more.notTime
		f.dayFirst, f.monthFirst = f.dayFirst || more.dayFirst, f.monthFirst || more.monthFirst
		f.notCompactHour = f.notCompactHour || more.notCompactHour
		f.numbers.join(&more.numbers)
	}
}

// Add takes in a record. Malformed ones tell nothing, and are left for the Decoder to refuse.
func (s *Survey) Add(r *Record) {
	if r.Problem != nil {
		if s.Problem == nil {
			s.Problem = &RowError{Line: r.Line, Cause: r.Problem}
		}
		return
	}
	s.records++
	for i := range r.Fields {
		f := &r.Fields[i]
		if len(s.Fields) > schema.MaxColumns+1 {
			return // enough to refuse a new table, and memory stays bounded
		}
		// Beside uid, a record's UID is another field, which the column will not hold.
		known := s.field(i, f.Name)
		if known.record != s.records || known.Name == string(f.Name) {
			known.record = s.records
			s.add(known, f, r.Line)
		}
	}
}

func (s *Survey) add(f *FieldSurvey, field *Field, line int64) {
	text := field.Text
	if field.Kind <= Quoted {
		if text = bytes.TrimSpace(text); len(text) == 0 {
			return
		}
		if isNullWord(text) {
			f.nullWords++
			return
		}
	}
	if f.values++; field.Kind == Bool {
		f.bools++
	}
	switch field.Kind {
	case Nested:
		f.nested++
	case String:
		f.strings++
	default:
		n := &f.numbers
		if !n.add(text, field.Kind == Number, s.commaSeparated) && n.other == "" {
			n.other, n.otherLine = refusal.Excerpt(text), line
		}
	}
	f.notBool = f.notBool || !bytes.EqualFold(text, []byte("true")) && !bytes.EqualFold(text, []byte("false"))
	f.addTime(text, &s.times, &s.yearless)
}

// OnlyBools reports whether every value of the field was of the kind Bool.
func (f *FieldSurvey) OnlyBools() bool { return f.bools > 0 && f.bools == f.values }

// Type returns the narrowest type that holds all the field's values exactly.
func (s *Survey) Type(f *FieldSurvey) schema.Type {
	switch {
	case f.declared != schema.Null:
		return f.declared
	case f.nested > 0:
		return schema.JSON
	case f.values == 0:
		return schema.Text
	case !f.notBool && f.strings == 0:
		return schema.Boolean
	case !f.notTime:
		return schema.Timestamp
	}
	t, _ := s.numberType(f)
	return t
}

// LogType is Type for a log, whose later records are not known:
// whole numbers are DOUBLE, unless that would lose digits.
func (s *Survey) LogType(f *FieldSurvey) schema.Type {
	t := s.Type(f)
	if t == schema.BigInt && !f.numbers.point.long && !f.numbers.comma.long {
		return schema.Double
	}
	return t
}

// numberType returns BIGINT, DOUBLE or TEXT. Where TEXT may surprise, it also says why.
func (s *Survey) numberType(f *FieldSurvey) (t schema.Type, why string) {
	n := &f.numbers
	if fitting := max(n.point.fitting, n.comma.fitting); fitting < f.values {
		if n.other != "" && !n.address && fitting > f.values/2 {
			why = fmt.Sprintf("%s on line %d is not a number", n.other, n.otherLine)
		}
		return schema.Text, why
	}
	digits, doubt := n.digits(s.convention(), false)
	switch r := n.as(digits); {
	case errors.Is(doubt, errDotDoubt):
		return schema.Double, "" // numbers either way, which Style refuses to guess
	case doubt != nil:
		return schema.Text, doubt.Error()
	case r.fitting < f.values:
		return schema.Text, ""
	case r.fraction && r.rounded == "":
		return schema.Double, ""
	case !r.notBigInt:
		return schema.BigInt, ""
	case r.fraction:
		return schema.Text, "a DOUBLE would round " + refusal.Excerpt(r.rounded)
	}
	return schema.Text, "some of its integers are too large for a BIGINT"
}

func (s *Survey) isDeclaredNumber(f *FieldSurvey) bool {
	if s.table == nil {
		return false
	}
	column := FindColumn(s.table, f.Name)
	return column != schema.None && s.table.Columns[column].Type.IsNumber()
}

// Style returns how to read a field as type t, and notes on what was unusual.
// With an error, the style takes only the values that are not in doubt.
func (s *Survey) Style(f *FieldSurvey, t schema.Type) (style Style, notes []string, err error) {
	style = Style{Times: s.times, NullWords: true}
	switch {
	case t == schema.Text:
		if s.table == nil && f.declared == schema.Null && f.values > 0 {
			if _, why := s.numberType(f); why != "" {
				notes = append(notes, "kept as TEXT, because "+why)
			}
		}
	case t.IsNumber():
		style.Digits, notes, err = s.numberStyle(f, t)
	case t == schema.Timestamp, t == schema.Date:
		style.Times.Order, notes, err = s.timeStyle(f)
	}
	if f.nullWords > 0 && t != schema.Text && t != schema.JSON && t != schema.Bytea {
		notes = append(notes, fmt.Sprintf("words such as NA and NULL were read as NULL (values: %d)", f.nullWords))
	}
	for i, note := range notes {
		notes[i] = fmt.Sprintf("column %s: %s", refusal.Excerpt(f.Name), note)
	}
	if style.doubt = err; err != nil {
		err = fmt.Errorf("column %s: %w", refusal.Excerpt(f.Name), err)
	}
	return style, notes, err
}

// Decide is for a stream, whose rows go out before the rest is seen. It fixes the ways of writing numbers that have
// been shown so far, so that a stray value costs only its own row. Only values that outnumber the rest change one.
func (s *Survey) Decide() {
	file := s.convention()
	for _, f := range s.Fields {
		switch n := &f.numbers; {
		case !s.isDeclaredNumber(f):
		case n.point.shown() && n.comma.shown():
			if n.point.fitting > n.comma.fitting {
				n.decided = DecimalPoint
			} else if n.comma.fitting > n.point.fitting && (!n.commaSeparated || n.withDot == "") {
				n.decided = DecimalComma
			}
		case n.decided == Plain:
			// DecimalPoint is also what is assumed for want of a sign.
			digits, _ := n.digits(file, true)
			if digits == DecimalComma || n.point.shown() || n.withComma != "" {
				n.decided = digits
			}
		}
	}
}

func (s *Survey) numberStyle(f *FieldSurvey, t schema.Type) (digits Digits, notes []string, err error) {
	n := &f.numbers
	if n.decided != Plain {
		digits = n.decided
	} else if digits, err = n.digits(s.convention(), s.table != nil); err != nil {
		return Plain, nil,
			fmt.Errorf("%w; write numbers like 1234.5, or create the table first, with TEXT for what is no number", err)
	}
	if example := n.example(digits); example != "" {
		plain, _ := digits.plain([]byte(example))
		notes = append(notes, fmt.Sprintf("numbers such as %s were read as %s", refusal.Excerpt(example), plain))
	}
	rounded := n.as(digits).rounded
	if rounded != "" && t == schema.Double {
		notes = append(notes, fmt.Sprintf("numbers such as %s have more digits than a DOUBLE holds, and are rounded",
			refusal.Excerpt(rounded)))
	}
	return digits, notes, nil
}
