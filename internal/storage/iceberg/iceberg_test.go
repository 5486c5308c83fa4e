package iceberg

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro/ocf"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

func readings() *schema.Table {
	t := schema.NewTable("readings",
		schema.Column{Name: "Host Name", Type: schema.Text, NotNull: true},
		schema.Column{Name: "at", Type: schema.Timestamp},
		schema.Column{Name: "load", Type: schema.Double},
		schema.Column{Name: "up", Type: schema.Boolean},
		schema.Column{Name: "more", Type: schema.JSON})
	t.ID = 7
	return t
}

func describe(t *testing.T, table Table, store string) (objects map[string][]byte, m metadata) {
	t.Helper()
	list, err := Describe(table, func(name string) string { return store + name })
	if err != nil {
		t.Fatal(err)
	}
	objects = map[string][]byte{}
	for _, o := range list {
		objects[store+o.Name] = o.Content
	}
	if err := json.Unmarshal(list[len(list)-1].Content, &m); err != nil {
		t.Fatal(err)
	}
	return objects, m
}

func records[T any](t *testing.T, file []byte) (all []T) {
	t.Helper()
	r, err := ocf.NewReader(bytes.NewReader(file))
	for err == nil {
		var record T
		if err = r.Decode(&record); err == nil {
			all = append(all, record)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return all
}

func TestMetadataLeadsToTheFiles(t *testing.T) {
	files := []tablefile.File{{Name: "a.parquet", Rows: 3, Bytes: 100}, {Name: "b.parquet", Rows: 4, Bytes: 200}}
	objects, m := describe(t, Table{
		Definition: readings(), Files: files, Seq: 42, At: time.UnixMilli(5), Properties: map[string]string{"k": "v"},
	}, "s3://b/p/")
	want := []field{
		{1, "Host Name", "string", false}, {2, "at", "timestamptz", false}, {3, "load", "double", false},
		{4, "up", "boolean", false}, {5, "more", "string", false},
	}
	if !reflect.DeepEqual(m.Schemas[0].Fields, want) || m.LastColumnID != 5 || m.Properties["k"] != "v" ||
		m.Snapshots[0].SequenceNumber != 42 || m.Snapshots[0].Millis != 5 {
		t.Errorf("metadata: %+v", m)
	}
	manifest := records[manifestFile](t, objects[m.Snapshots[0].ManifestList])[0]
	if manifest.Bytes != len(objects[manifest.Path]) || manifest.AddedFiles != 2 || manifest.AddedRows != 7 ||
		manifest.SnapshotID != m.CurrentSnapshotID {
		t.Errorf("manifest: %+v", manifest)
	}
	var got []string
	for _, e := range records[manifestEntry](t, objects[manifest.Path]) {
		got = append(got, fmt.Sprint(e.File.Path, " ", e.File.Rows, e.File.Bytes))
	}
	if want := "s3://b/p/tables/a.parquet 3 100, s3://b/p/tables/b.parquet 4 200"; strings.Join(got, ", ") != want {
		t.Errorf("files: %q, want %s", got, want)
	}
}

func TestTypesAndBoundsAreIcebergs(t *testing.T) {
	for _, c := range []struct{ name, value, want, bound string }{
		{"DATE", "1969-12-31", `"date"`, "ffffffff"}, {"BYTEA", `\x00ff`, `"binary"`, "00ff"},
		{"DECIMAL(9,2)", "1.28", `"decimal(9, 2)"`, "0080"}, {"DECIMAL(38,0)", "-128", `"decimal(38, 0)"`, "80"},
		{"UUID[]", "", `{"type":"list","element-id":100001,"element":"uuid","element-required":false}`, ""},
	} {
		kind, _ := schema.ParseType(c.name)
		if got, _ := json.Marshal(typeOf(kind, 1)); string(got) != c.want {
			t.Errorf("%s is %s", c.name, got)
		}
		var v schema.Value
		if c.value != "" && (v.Parse(kind, []byte(c.value)) != nil || fmt.Sprintf("%x", boundBytes(v)) != c.bound) {
			t.Errorf("the bound %s is %x", c.value, boundBytes(v))
		}
	}
}

func TestOnlyTheUUIDOutlastsADescription(t *testing.T) {
	table, another := Table{Definition: readings()}, Table{Definition: readings()}
	another.Definition.ID++
	objects, first := describe(t, table, "s3://b/p/")
	later, second := describe(t, table, "s3://b/p/")
	_, ofAnother := describe(t, another, "s3://b/p/")
	_, elsewhere := describe(t, table, "s3://b/q/")
	if first.UUID != second.UUID || first.UUID == ofAnother.UUID || first.UUID == elsewhere.UUID {
		t.Errorf("UUIDs: %s, again %s, of another table %s, in another store %s",
			first.UUID, second.UUID, ofAnother.UUID, elsewhere.UUID)
	}
	for name := range objects {
		if later[name] != nil || first.CurrentSnapshotID == second.CurrentSnapshotID {
			t.Errorf("%s or its snapshot's id is used twice", name)
		}
	}
}

func TestBoundsAreGivenOnlyWhereSafe(t *testing.T) {
	text, null := schema.TextValue, schema.Value{}
	at := func(micros int64) schema.Value { return schema.TimeValue(time.UnixMicro(micros)) }
	const times = "2:0100000000000000..0900000000000000"
	for name, c := range map[string]struct {
		order           schema.Order
		least, greatest schema.Value
		times           *tablefile.Times
		want            string
	}{
		"text": {schema.Order{0}, text("a"), text("b"), nil, "1:61..62 1:no nulls"},
		"boolean": {
			schema.Order{3}, schema.BoolValue(false), schema.BoolValue(true), nil, "4:00..01 4:no nulls",
		},
		"long text":     {schema.Order{0}, text("a"), text(strings.Repeat("b", 300)), nil, "1:no nulls"},
		"double":        {schema.Order{2}, schema.FloatValue(0), schema.FloatValue(1), nil, "3:no nulls"},
		"NULL first":    {schema.Order{0}, null, text("b"), nil, ""},
		"unknown order": {nil, text("a"), text("b"), nil, ""},
		"log": {
			schema.Order{schema.SeqColumn}, schema.IntValue(5), schema.IntValue(6),
			&tablefile.Times{Column: 1, Least: 1, Greatest: 9}, times + " 2:no nulls",
		},
		"by time": {
			schema.Order{1}, at(1), at(9), &tablefile.Times{Column: 1, Least: 1, Greatest: 9}, times + " 2:no nulls",
		},
		"some NULL time": {
			schema.Order{1}, null, at(9), &tablefile.Times{Column: 1, Least: 1, Greatest: 9, Nulls: true}, times,
		},
		"only NULL time": {
			schema.Order{1}, null, null, &tablefile.Times{Column: 1, Least: 9, Greatest: 1, Nulls: true}, "",
		},
	} {
		var file dataFile
		file.addBounds(Table{Definition: readings(), Order: c.order}, tablefile.File{
			Min: schema.Key{c.least}, Max: schema.Key{c.greatest}, Times: c.times,
		})
		var got []string
		for i, lower := range file.LowerBounds {
			got = append(got, fmt.Sprintf("%d:%x..%x", lower.ID, lower.Value, file.UpperBounds[i].Value))
		}
		for _, nulls := range file.NullCounts {
			got = append(got, fmt.Sprintf("%d:no nulls", nulls.ID))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
