package metric

import (
	"fmt"
	"strconv"
)

// Parts adds the series that a histogram or a summary is made of, until there is an error or one is rejected.
type Parts struct {
	Err error

	sink     Sink
	whole    *Series
	time     int64
	label    []byte
	rejected int64

	part       Series
	name, text []byte
}

// NewParts starts those of a sealed series at one time. Some of them will have one more label.
func NewParts(sink Sink, whole *Series, time int64, label string) *Parts {
	p := &Parts{sink: sink, whole: whole, time: time, label: []byte(label), rejected: sink.Rejected()}
	if whole.Label(label) != nil {
		p.Err = sink.Reject(whole, fmt.Errorf("the label %s is needed for its parts", label))
	} else if len(whole.Name) == 0 {
		p.Err = sink.Reject(whole, whole.Check())
	}
	return p
}

// Add adds the one whose name has a suffix.
func (p *Parts) Add(suffix string, value float64) { p.add(suffix, nil, value) }

// AddLabelled is Add for one that has the label, with a number in it, or the two ends of a range.
func (p *Parts) AddLabelled(suffix string, value float64, numbers ...float64) {
	p.text = strconv.AppendFloat(p.text[:0], numbers[0], 'g', -1, 64)
	if len(numbers) > 1 {
		p.text = strconv.AppendFloat(append(p.text, "..."...), numbers[1], 'g', -1, 64)
	}
	p.add(suffix, p.text, value)
}

func (p *Parts) add(suffix string, labelled []byte, value float64) {
	if p.Err != nil || p.sink.Rejected() != p.rejected {
		return
	}
	s, whole := &p.part, p.whole
	p.name = append(append(p.name[:0], whole.Name...), suffix...)
	s.Name, s.Source, s.Unowned, s.Labels = p.name, whole.Source, whole.Unowned, append(s.Labels[:0], whole.Labels...)
	if labelled != nil {
		s.AddLabel(p.label, labelled)
	}
	s.Seal()
	p.Err = p.sink.Add(s, Sample{p.time, value})
}
