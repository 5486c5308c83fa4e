package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Operator is a node of the engine's plan.
type Operator struct {
	Name     string
	Children []Operator
	Details  map[string]Texts `json:"extra_info"`
	// These are set if the query has run, and Type in place of Name. Seconds is of all threads, without the children.
	Type    string
	Rows    int64   `json:"intermediate_rows"`
	Seconds float64 `json:"timing"`
}

// Texts is a detail of an operator. The engine writes a list of one without its brackets.
type Texts []string

// UnmarshalJSON implements json.Unmarshaler. A detail of any other kind is left empty.
func (t *Texts) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) != nil {
		_ = json.Unmarshal(data, (*[]string)(t))
	} else if one != "" {
		*t = Texts{one}
	}
	return nil
}

// Estimate returns the rows that the engine expects of the operator, or nil.
func (o Operator) Estimate() *int64 {
	for _, text := range o.Details["Estimated Cardinality"] {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return &n
		}
	}
	return nil
}

// Explain returns the plan of a query. With analyze, it runs it first.
func (s *Session) Explain(sql string, params []schema.Value, analyze bool) (Operator, error) {
	var top struct{ Operator []Operator }
	into, prefix := any(&top.Operator), "EXPLAIN (FORMAT JSON)\n"
	if analyze {
		into, prefix = &top, "EXPLAIN (ANALYZE, FORMAT JSON)\n"
	}
	var malformed error
	err := s.Scan(prefix+sql, params, func(page []schema.Vector) bool {
		malformed = json.Unmarshal(page[1].Bytes(0), into)
		return true
	})
	switch {
	case err != nil:
		return Operator{}, err
	case malformed != nil:
		return Operator{}, fmt.Errorf("read the engine's plan: %w", malformed)
	case len(top.Operator) == 0 && analyze: // it does not profile a query that it has answered while planning
		return s.Explain(sql, params, false)
	case len(top.Operator) == 0:
		return Operator{}, errors.New("the engine gave no plan")
	}
	root := top.Operator[0]
	wrappers := map[string]bool{"RESULT_COLLECTOR": true, "EXECUTE": true, "EXPLAIN_ANALYZE": true}
	for wrappers[root.Type] && len(root.Children) == 1 {
		root = root.Children[0]
	}
	return root, nil
}
