package format

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Survey learns from all the records of a file what type each field can have, and how it is spelled.
type Survey struct {
	times Times
	// Fields are in the order in which they first appeared.
	Fields []*FieldSurvey
	// Problem is what was wrong with the first malformed record.
	Problem error
	byName  map[string]*FieldSurvey
}

// FieldSurvey holds what the values of one field have ruled out so far.
type FieldSurvey struct {
	Name string

	values, nullWords, nested, strings int64
	notBool, notTime                   bool
	// numbers holds a reading for DecimalPoint and one for DecimalComma.
	numbers [2]numberSurvey
	// twoWays is a number that the readings disagree on, such as 1,234.
	twoWays string
	// dayFirst and monthFirst are set by a date that reads only that way.
	dayFirst, monthFirst bool
}

type numberSurvey struct {
	// fitting counts values that read this way, and decisive those that read only this way.
	fitting, decisive int64
	// inexact is set by an integer that a DOUBLE would round, and tooLarge if a BIGINT would too.
	fraction, inexact, tooLarge bool
}

// NewSurvey starts a survey of times written in the given way.
func NewSurvey(times Times) *Survey { return &Survey{times: times, byName: map[string]*FieldSurvey{}} }

// AddHeader takes in the names that a reader knows before any record, so that a file with no rows has columns too.
func (s *Survey) AddHeader(r Reader) {
	if csv, ok := r.(*csvReader); ok {
		for i, name := range csv.names {
			s.field(i, name)
		}
	}
}

func (s *Survey) field(position int, name []byte) *FieldSurvey {
	if position < len(s.Fields) && s.Fields[position].Name == string(name) {
		return s.Fields[position]
	}
	key := schema.Fold(string(name))
	if s.byName[key] == nil {
		s.byName[key] = &FieldSurvey{Name: string(name)}
		s.Fields = append(s.Fields, s.byName[key])
	}
	return s.byName[key]
}

// Add takes in a record. Malformed ones tell nothing, and are left for the Decoder to refuse.
func (s *Survey) Add(r *Record) {
	if r.Problem != nil {
		if s.Problem == nil {
			s.Problem = &RowError{Line: r.Line, Cause: r.Problem}
		}
		return
	}
	for i, f := range r.Fields {
		if len(s.Fields) > schema.MaxColumns+1 {
			return // enough to refuse a new table, and memory stays bounded
		}
		s.field(i, f.Name).add(f, s.times)
	}
}

func (f *FieldSurvey) add(field Field, times Times) {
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
	f.values++
	switch field.Kind {
	case Nested:
		f.nested++
	case String:
		f.strings++
	default:
		f.addNumber(text, field.Kind == Number)
	}
	f.notBool = f.notBool || !bytes.EqualFold(text, []byte("true")) && !bytes.EqualFold(text, []byte("false"))
	f.addTime(text, times)
}

// looseNumber is what people and programs write for a number, beyond JSON's grammar.
var looseNumber = regexp.MustCompile(`^([-+]?(\.\d+|(0|[1-9]\d*)\.\d*)([eE][-+]?\d+)?|(?i:nan|[-+]?inf(inity)?))$`)

func (f *FieldSurvey) addNumber(text []byte, isJSON bool) {
	point, comma := &f.numbers[0], &f.numbers[1]
	if len(text) > 400 || !bytes.ContainsAny(text[:1], "0123456789+-.NnIi") {
		return
	}
	plain := isJSON || isPlainNumber(text) || looseNumber.Match(text)
	if plain && bytes.IndexByte(text, '.') < 0 {
		point.add(text)
		comma.add(text)
		return
	}
	asPoint, isPoint := text, plain
	if !plain {
		asPoint, isPoint = DecimalPoint.plain(text)
	}
	asComma, isComma := text, false
	if dot := bytes.IndexByte(text, '.'); !isJSON && (!plain || len(text)-dot == 4) {
		asComma, isComma = DecimalComma.plain(text)
	}
	if isPoint {
		point.add(asPoint)
	}
	if isComma {
		comma.add(asComma)
	}
	switch {
	case isPoint && isComma:
		if f.twoWays == "" && !bytes.Equal(asPoint, asComma) {
			f.twoWays = string(text)
		}
	case isPoint:
		point.decisive++
	case isComma:
		comma.decisive++
	}
}

func (n *numberSurvey) add(text []byte) {
	n.fitting++
	if bytes.ContainsAny(text, ".eEnN") {
		_, fits := parseFloat(text)
		n.fraction, n.tooLarge = true, n.tooLarge || !fits
	} else if len(text) > 15 {
		i, fits := parseInt(text)
		n.inexact, n.tooLarge = n.inexact || i > 1<<53 || i < -1<<53, n.tooLarge || !fits
	}
}

func (f *FieldSurvey) addTime(text []byte, times Times) {
	// Evidence of the order is wanted even from a column that has a bad value.
	if len(text) >= 8 && len(text) < 64 && isDigit(text[0]) && bytes.ContainsAny(text[1:3], "/-") {
		readsAs := func(order DateOrder) bool {
			_, err := (&Times{Order: order}).parse(text)
			return err == nil
		}
		day, month := readsAs(DayFirst), readsAs(MonthFirst)
		f.dayFirst, f.monthFirst = f.dayFirst || day && !month, f.monthFirst || month && !day
	}
	if !f.notTime {
		// A number, or a date without a year, is a time only where the user says so.
		times.Now = time.Time{}
		_, err := times.parse(text)
		f.notTime = errors.Is(err, errNotTime) || isPlainNumber(text)
	}
}

// Type returns the narrowest type that holds all the field's values exactly.
func (s *Survey) Type(f *FieldSurvey) schema.Type {
	digits, err := s.digits(f)
	n := f.numbers[max(digits, DecimalPoint)-DecimalPoint]
	switch {
	case f.nested > 0:
		return schema.JSON
	case f.values == 0:
	case !f.notBool && f.strings == 0:
		return schema.Boolean
	case !f.notTime:
		return schema.Timestamp
	case err != nil || n.fitting < f.values || n.tooLarge:
	case !n.fraction:
		return schema.BigInt
	case !n.inexact:
		return schema.Double
	}
	return schema.Text
}

// digits decides how a field's numbers are written: by its own values, or else by those of the other fields.
func (s *Survey) digits(f *FieldSurvey) (Digits, error) {
	point, comma := f.numbers[0].decisive, f.numbers[1].decisive
	if point == 0 && comma == 0 && f.twoWays != "" {
		for _, other := range s.Fields {
			if other.numbers[0].fitting == other.values {
				point += other.numbers[0].decisive
			}
			if other.numbers[1].fitting == other.values {
				comma += other.numbers[1].decisive
			}
		}
		if (point > 0) == (comma > 0) && strings.Contains(f.twoWays, ",") {
			return Plain, fmt.Errorf("the comma in %s could mark decimals or thousands; write the number without it", refusal.Excerpt(f.twoWays))
		}
	}
	switch {
	case comma > 0 && point == 0:
		return DecimalComma, nil
	case comma > 0:
		return Plain, nil // mixed, so only what cannot be misread is taken
	}
	return DecimalPoint, nil
}

// Style returns how to read a field as type t, and notes on what was unusual.
func (s *Survey) Style(f *FieldSurvey, t schema.Type) (style Style, notes []string, err error) {
	style = Style{Times: s.times, NullWords: true}
	note := func(text string) { notes = append(notes, fmt.Sprintf("column %s: %s", refusal.Excerpt(f.Name), text)) }
	switch t {
	case schema.Text, schema.JSON:
		return style, nil, nil
	case schema.BigInt, schema.Double:
		if style.Digits, err = s.digits(f); style.Digits == DecimalComma {
			note("the comma marks decimals")
		}
	case schema.Timestamp:
		switch {
		case f.dayFirst && f.monthFirst && s.times.Layout == "":
			err = errors.New("some dates have the day first, and some the month")
		case f.dayFirst:
			style.Times.Order = DayFirst
			note("dates have the day first")
		case f.monthFirst:
			style.Times.Order = MonthFirst
			note("dates have the month first")
		}
	}
	if f.nullWords > 0 {
		note(fmt.Sprintf("words such as NA and NULL were read as NULL (values: %d)", f.nullWords))
	}
	if err != nil {
		err = fmt.Errorf("column %s: %w", refusal.Excerpt(f.Name), err)
	}
	return style, notes, err
}
