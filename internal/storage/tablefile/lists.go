package tablefile

import (
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// A page of lists has whole rows. Its values are their items, which are encoded as any column of that type is.
// Each item has a slot, and so has a list with none. A slot's repetition level is 0 if it starts a row.

// The definition levels say what is in a slot.
const (
	nullList = iota
	emptyList
	nullItem
	presentItem
)

var listLevelEncoding = rle.Encoding{BitWidth: 2}

// ItemID returns the field id of the items of the list with another.
func ItemID(list int) int { return 100_000 + list }

// nestLists puts the two groups that Parquet wants around each column of items.
func nestLists(footer *format.FileMetaData, columns []columnWriter) {
	nested := []format.SchemaElement{footer.Schema[0]}
	for i, e := range footer.Schema[1:] {
		if columns[i].waiting.Type.IsList() {
			one := thrift.New[int32](1)
			nested = append(nested, format.SchemaElement{
				Name: e.Name, FieldID: e.FieldID, RepetitionType: e.RepetitionType, NumChildren: one,
				ConvertedType: thrift.New(deprecated.List), LogicalType: format.LogicalType{Value: &format.ListType{}},
			}, format.SchemaElement{Name: "list", RepetitionType: thrift.New(format.Repeated), NumChildren: one})
			for _, group := range footer.RowGroups {
				group.Columns[i].MetaData.PathInSchema = []string{e.Name, "list", "element"}
			}
			e.Name, e.FieldID = "element", int32(ItemID(int(e.FieldID)))
		}
		nested = append(nested, e)
	}
	footer.Schema = nested
}

// takeItems returns those of some lists that are not NULL, and both kinds of level. It counts them in the header.
func (e *pageEncoder) takeItems(lists *schema.Vector, page *format.DataPageHeaderV2) (*schema.Vector, []byte) {
	e.items.Reset()
	e.items.Type, e.present, e.repetitions = lists.Type.Item(), e.present[:0], e.repetitions[:0]
	for row := range lists.Len() {
		list, repetition := lists.At(row), byte(0)
		for item := range list.Items() {
			level := byte(nullItem)
			if !item.IsNull() {
				level = presentItem
				e.items.Append(item)
			}
			e.present, e.repetitions, repetition = append(e.present, level), append(e.repetitions, repetition), 1
		}
		if list.IsNull() {
			e.present, e.repetitions = append(e.present, nullList), append(e.repetitions, 0)
		} else if repetition == 0 {
			e.present, e.repetitions = append(e.present, emptyList), append(e.repetitions, 0)
		}
	}
	e.levels = e.check(levelEncoding.EncodeLevels(e.levels, e.repetitions))
	page.NumValues, page.RepetitionLevelsByteLength = int32(len(e.present)), int32(len(e.levels))
	e.values = e.check(listLevelEncoding.EncodeLevels(e.values, e.present))
	e.levels = append(e.levels, e.values...)
	return &e.items, e.levels
}

// decodeLists is decode for a page of them.
func (s *scratch) decodeLists(v *schema.Vector, p encodedPage, dictionary *schema.Vector) (err error) {
	s.items.Reset()
	s.items.Type = v.Type.Item()
	items := encodedPage{encoding: p.encoding, rows: p.slots - p.nulls, values: p.values}
	if err = s.decode(&s.items, items, dictionary); err != nil {
		return err
	}
	if s.repetitions, err = levelEncoding.DecodeLevels(s.repetitions, p.repetitions); err != nil {
		return err
	}
	if s.levels, err = listLevelEncoding.DecodeLevels(s.levels, p.levels); err != nil {
		return err
	}
	if min(len(s.levels), len(s.repetitions)) < p.slots {
		return errMalformed
	}
	used := 0
	for slot, level := range s.levels[:p.slots] {
		switch {
		case s.repetitions[slot] != 0 && slot > 0:
		case level == nullList:
			v.Append(schema.Value{})
		default:
			v.Append(schema.Value{Type: v.Type})
		}
		if level == nullItem {
			v.Data = schema.AppendItem(v.Data, schema.Value{})
		} else if level == presentItem && used < s.items.Len() {
			v.Data, used = schema.AppendItem(v.Data, s.items.At(used)), used+1
		}
		v.Ends[len(v.Ends)-1] = uint32(len(v.Data))
	}
	if v.Len() != p.rows || used != s.items.Len() {
		return errMalformed
	}
	return nil
}
