package schema

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func TestWithGivesTheSetThatWouldBeMadeAnew(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 1)), NewTables()
	for range 500 {
		table := NewTable(string("abcdeABCDE"[random.IntN(10)]), Column{Name: "host", Type: Text})
		table.ID, table.Source = TableID(1+random.IntN(4)), random.IntN(2)-1
		id := table.ID
		users := slices.DeleteFunc(s.All(), func(old *Table) bool { return old.IsSystem() || old.ID == id })
		if random.IntN(3) == 0 {
			table = nil
		} else {
			users = append(users, table)
		}
		names := map[string]bool{}
		for _, t := range users {
			names[FoldCase(t.Name)] = true
		}
		s = s.With(id, table)
		if shared := len(names) < len(users); s.SharesName() != shared {
			t.Fatalf("%d tables have %d names, but SharesName is %t", len(users), len(names), !shared)
		} else if !shared && !reflect.DeepEqual(s, NewTables(users...)) {
			t.Fatalf("got %v, want %v", s, NewTables(users...))
		}
	}
}
