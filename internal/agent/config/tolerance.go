package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Tolerances has how far readings may move before they are sent, by the folded names of their columns.
// The one under "" is for all other numbers.
type Tolerances map[string]client.Tolerance

func parseTolerances(given []string) (Tolerances, error) {
	all := Tolerances{}
	for _, text := range given {
		var column string
		if i := strings.LastIndexByte(text, '='); i >= 0 {
			column, text = schema.FoldCase(strings.TrimSpace(text[:i])), text[i+1:]
		}
		if _, twice := all[column]; twice {
			return nil, errors.New("it is given twice for one column")
		}
		var err error
		if all[column], err = client.ParseTolerance(strings.TrimSpace(text)); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// CheckTolerances returns why an input's do not fit its table, or nil.
func (c *Config) CheckTolerances(in *Input, t *schema.Table) error {
	if !t.Keyed() || t.Source == schema.None || t.Time != schema.None && t.Identifies(t.Time) {
		return fmt.Errorf("tolerance needs a table with a source, and a key that says what each reading is of "+
			"and has no time in it; %s is not one", t.Name)
	}
	for name := range in.Tolerances {
		column := t.Find(name)
		if name != "" && (column == schema.None || !t.IsReading(column)) {
			return fmt.Errorf("tolerance: table %s has no column of numbers called %q outside its key", t.Name, name)
		}
	}
	if slices.Contains(c.Inputs, in) && slices.ContainsFunc(c.Inputs, in.mayShareKeys) {
		return errors.New("tolerance: another input could replace the readings that this one has sent; " +
			"use set to give them different values in a key column")
	}
	return nil
}
