package tablefile

import "github.com/hitherto-db/hitherto/internal/schema"

// dictionary numbers the texts of a chunk, until they are too many.
type dictionary struct {
	entries schema.Vector
	byText  map[string]int32
	closed  bool
	// numbers has those of the last page.
	numbers []int32
}

// add numbers a page's texts, or reports false if it is better off without.
func (d *dictionary) add(v *schema.Vector) bool {
	if d.closed || v.Len() == 0 {
		return false
	}
	if d.byText == nil {
		d.byText = map[string]int32{}
	}
	d.entries.Type, d.numbers = v.Type, d.numbers[:0]
	first := d.entries.Len() == 0
	var last []byte
	var number int32
	for i := range v.Ends {
		text := v.Bytes(i)
		if i == 0 || string(text) != string(last) {
			var known bool
			if number, known = d.byText[string(text)]; !known {
				number = int32(d.entries.Len())
				d.byText[string(text)] = number
				d.entries.Append(v.At(i))
			}
			last = text
		}
		d.numbers = append(d.numbers, number)
	}
	// If the first page repeats nothing, the later ones will hardly.
	if first && d.entries.Len() == v.Len() {
		d.entries.Reset()
		d.closed = true
		return false
	}
	d.closed = d.entries.Size() >= dictionaryBytes
	return true
}

func (d *dictionary) reset() {
	d.entries.Reset()
	clear(d.byText)
	d.closed = false
}
