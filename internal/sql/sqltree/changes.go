package sqltree

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// ChangesFunction is the table function that gives a table's changes after one upload, and perhaps up to another.
const ChangesFunction = "changes"

// Changes is a call of that. The store has to know its arguments before the query runs.
type Changes struct {
	Table string
	seqs  []node
}

var (
	errChanges = refusal.Errorf(refusal.BadSQL, "changes takes a table's name as a string, and a seq as a number or a "+
		"parameter: changes('jobs', 120). A second seq says where to stop")
	integerTypes = strings.Fields(`bigint int8 integer int4 int smallint int2`)
)

func readChanges(call node) (Changes, error) {
	arguments := call.arguments()
	named := func(argument node) bool { return argument.text("name") != "" }
	if len(arguments) < 2 || len(arguments) > 3 || arguments[0].child("literal").text("kind") != "STRING" ||
		slices.ContainsFunc(call.children("arguments"), named) {
		return Changes{}, errChanges
	}
	c := Changes{Table: arguments[0].child("literal").text("text")}
	for _, n := range arguments[1:] {
		for n.text("class") == "CAST" &&
			slices.Contains(integerTypes, schema.FoldCase(n.child("type_expr").text("type_name"))) {
			n = n.child("child")
		}
		class := n.text("class")
		if class != "CONSTANT" && class != "PARAMETER" {
			return c, errChanges
		}
		c.seqs = append(c.seqs, n)
	}
	return c, nil
}

// Range returns the uploads after which and up to which the changes are wanted.
func (c Changes) Range(params []schema.Value) (since, through schema.Seq, _ error) {
	seqs := []schema.Seq{0, math.MaxInt64}
	for i, n := range c.seqs {
		text := n.child("literal").text("text")
		number, err := strconv.Atoi(n.text("identifier"))
		if err == nil && 1 <= number && number <= len(params) {
			text = params[number-1].String()
		}
		seq, err := strconv.ParseInt(text, 10, 64)
		seqs[i] = schema.Seq(seq)
		if err != nil || seq < 0 {
			return 0, 0, refusal.Errorf(refusal.BadArgument,
				"changes: a seq is a whole number from 0 on, and not %s", refusal.Excerpt(text))
		}
	}
	return seqs[0], seqs[1], nil
}
