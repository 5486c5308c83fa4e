package elastic

import "testing"

func TestIndexLosesItsDate(t *testing.T) {
	for index, want := range map[string]string{
		"logs-2006.03.15": "logs", "logs_2006-03": "logs", "app-logs-20060315": "app-logs", "a-2006.03.15.14": "a",
		"filebeat-8.1.0-2006.03.15": "filebeat-8.1.0", "port-8080": "port-8080", "rack-2006": "rack-2006",
	} {
		if got := Undated(index); got != want {
			t.Errorf("%s gave %s, want %s", index, got, want)
		}
	}
}

func FuzzBulk(f *testing.F) {
	f.Add("{\"index\":{\"_id\":1}}\n{\"a\":\"\xff\"}\n\n{\"delete\":{\"_index\":\"j\"}}\n{\"create\":{}}\n[\n")
	f.Add("{\"index\":null}\n{}")
	f.Fuzz(func(t *testing.T, body string) {
		items, _ := Parse([]byte(body), "i")
		records, all := 0, []*Item(nil)
		for i := range items {
			all = append(all, &items[i])
		}
		for r := range Records(all, func() bool { return true }) {
			hasID := false
			for _, field := range r.Fields {
				hasID = hasID || string(field.Name) == IDField
			}
			records++
			if r.Problem == nil && !hasID {
				t.Errorf("line %d has no id", r.Line)
			}
		}
		if records != len(items) {
			t.Errorf("%d items gave %d records", len(items), records)
		}
	})
}
