package pgfunc

import (
	"cmp"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func init() {
	fn2("||(jsonb, jsonb) jsonb", concatJSONB)
	fn2("-(jsonb, text) jsonb", func(doc, key string) (string, error) { return deleteKeys(doc, []Value{{Text: key}}) })
	fn2("-(jsonb, text[]) jsonb", deleteKeys)
	fn2("-(jsonb, int4) jsonb", deleteElement)
	fn2("#-(jsonb, text[]) jsonb", func(doc string, path []Value) (string, error) {
		return editAt(doc, path, "null", false, func(parent *jsonNode, at int, found bool, _ jsonNode) error {
			if found {
				parent.items = slices.Delete(parent.items, at, at+1)
			}
			return nil
		})
	})
	fn4("jsonb_set(jsonb, text[], jsonb, bool) jsonb",
		func(doc string, path []Value, value string, create bool) (string, error) {
			return editAt(doc, path, value, create, func(parent *jsonNode, at int, found bool, item jsonNode) error {
				if found {
					parent.items[at] = item
				} else if create {
					parent.items = slices.Insert(parent.items, at, item)
				}
				return nil
			})
		})
	fn4("jsonb_insert(jsonb, text[], jsonb, bool) jsonb",
		func(doc string, path []Value, value string, after bool) (string, error) {
			return editAt(doc, path, value, true, func(parent *jsonNode, at int, found bool, item jsonNode) error {
				if found && parent.kind == jsonObject {
					return Errorf(badParameter, "cannot replace existing key: use jsonb_set")
				}
				if found && after {
					at++
				}
				parent.items = slices.Insert(parent.items, at, item)
				return nil
			})
		})
	fn1("jsonb_pretty(jsonb) text", func(doc string) (string, error) {
		n, err := parseJSONB(doc)
		return prettyStyle.text(&n), err
	})
	fn1("jsonb_strip_nulls(jsonb) jsonb", func(doc string) (string, error) {
		n, err := parseJSONB(doc)
		return n.stripNulls().jsonb(), err
	})
	fn1("json_strip_nulls(json) json", func(doc string) (string, error) {
		n, err := (&jsonParser{reader: reader{doc}, asWritten: true}).node(0)
		return compactStyle.text(n.stripNulls()), err
	})
}

func (n *jsonNode) stripNulls() *jsonNode {
	n.items = slices.DeleteFunc(n.items, func(item jsonNode) bool {
		return n.kind == jsonObject && item.kind == jsonNull
	})
	for i := range n.items {
		n.items[i].stripNulls()
	}
	return n
}

func (n *jsonNode) asArray() jsonNode {
	if n.kind == jsonArray {
		return *n
	}
	return jsonNode{kind: jsonArray, items: []jsonNode{*n}}
}

func concatJSONB(leftDoc, rightDoc string) (string, error) {
	left, errLeft := parseJSONB(leftDoc)
	right, errRight := parseJSONB(rightDoc)
	if left.kind != jsonObject || right.kind != jsonObject {
		left, right = left.asArray(), right.asArray()
	}
	if left.items = append(left.items, right.items...); left.kind == jsonObject {
		left.sortKeys()
	}
	return left.jsonb(), cmp.Or(errLeft, errRight)
}

func parseContainer(doc string) (jsonNode, error) {
	n, err := parseJSONB(doc)
	if err == nil && n.kind < jsonArray {
		err = Errorf(badParameter, "cannot set or delete a part of a JSON scalar")
	}
	return n, err
}

// deleteKeys also deletes strings from an array.
func deleteKeys(doc string, keys []Value) (string, error) {
	n, err := parseContainer(doc)
	n.items = slices.DeleteFunc(n.items, func(item jsonNode) bool {
		return slices.ContainsFunc(keys, func(key Value) bool {
			if n.kind == jsonObject {
				return !key.Null && key.Text == item.key
			}
			return !key.Null && item.kind == jsonString && key.Text == item.text
		})
	})
	return n.jsonb(), err
}

func deleteElement(doc string, index int64) (string, error) {
	n, err := parseContainer(doc)
	if n.kind == jsonObject {
		return "", Errorf(badParameter, "cannot delete from object using integer index")
	}
	if at, found := n.place(index); found {
		n.items = slices.Delete(n.items, at, at+1)
	}
	return n.jsonb(), err
}

// place is find for an array. A negative index counts from the end.
func (n *jsonNode) place(index int64) (at int, found bool) {
	if at = int(index); at < 0 {
		at += len(n.items)
	}
	return min(max(at, 0), len(n.items)), at >= 0 && at < len(n.items)
}

type jsonEdit func(parent *jsonNode, at int, found bool, item jsonNode) error

// editAt calls edit with the place of a path's last step, if the other steps lead to a container.
func editAt(doc string, path []Value, value string, adds bool, edit jsonEdit) (string, error) {
	root, errDoc := parseContainer(doc)
	item, err := parseJSONB(value)
	err = cmp.Or(errDoc, err)
	if err != nil || len(root.items) == 0 && !adds {
		return root.jsonb(), err
	}
	for i, n, found := 0, &root, true; i < len(path) && found; i++ {
		var at int
		switch step := path[i]; {
		case step.Null:
			return "", Errorf(nullNotAllowed, "path element at position %d is null", i+1)
		case n.kind == jsonObject:
			item.key = step.Text
			at, found = n.find(step.Text)
		case n.kind == jsonArray:
			index, ok := pathIndex(step.Text)
			if !ok {
				return "", Errorf(badText, "path element at position %d is not an integer: %s",
					i+1, refusal.Excerpt(step.Text))
			}
			at, found = n.place(index)
		default:
			return root.jsonb(), nil
		}
		if i == len(path)-1 {
			err = edit(n, at, found, item)
		} else if found {
			n = &n.items[at]
		}
	}
	return root.jsonb(), err
}
