package format

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

// checkCompaction compares with encoding/json, which differs only in how it spells U+FFFD.
func checkCompaction(t *testing.T, value []byte) (valid bool) {
	t.Helper()
	var want bytes.Buffer
	valid = json.Compact(&want, value) == nil
	got, err := appendCompactJSON([]byte("x"), value)
	if err != nil && strings.Contains(err.Error(), "nested") && len(value) > maxJSONDepth {
		return false
	}
	got = bytes.TrimPrefix(got, []byte("x"))
	if valid != (err == nil) || !valid && len(got) > 0 {
		t.Fatalf("%q gave %q, %v", value, got, err)
	}
	same := bytes.Equal(got, want.Bytes())
	if valid && !same && len(got) == want.Len() && bytes.Contains(got, []byte(`\ufffd`)) {
		var a, b any
		_, _ = json.Unmarshal(got, &a), json.Unmarshal(value, &b)
		same = json.Valid(got) && reflect.DeepEqual(a, b)
	}
	if valid && !same {
		t.Fatalf("%q gave %q, want %q", value, got, &want)
	}
	return valid
}

var jsonSamples = []string{
	` { "a" : [ 1, -0.5e+3, true, false, null, {}, [ ] ],` + "\t\r\n" + `"long enough for a word": {"b": "c d"} } `,
	`["\" \\ \/ \b\f\n\r\t", "\u00e9 é \ud83d\ude00", "\ud83d", "\ude00\ud83d\u0041"]`, `0`, `"a"`, `null`,
}

func TestJSONIsCompactedAsByTheLibrary(t *testing.T) {
	t.Parallel()
	const marks = "{}[]\",:\\ \n\x00\x1f0123-+.eEuda_tn"
	random, valid := rand.New(rand.NewPCG(1, 1)), 0
	for i := range 50_000 {
		value := []byte(jsonSamples[i%len(jsonSamples)])
		for range random.IntN(3) {
			from := random.IntN(len(value) + 1)
			to, mark := min(len(value), from+random.IntN(3)), marks[random.IntN(len(marks)):]
			value = []byte(string(value[:from]) + mark[:random.IntN(2)] + string(value[to:]))
		}
		if checkCompaction(t, value) {
			valid++
		}
	}
	if valid < 20_000 || valid > 40_000 {
		t.Errorf("%d were valid", valid)
	}
	const want = `["\ufffd","\ufffd\ud83d\ude00"]`
	if got, _ := appendCompactJSON(nil, []byte(`["\ud83d", "\ude00\ud83d\ude00"]`)); string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzCompactJSON(f *testing.F) {
	for _, sample := range jsonSamples {
		f.Add([]byte(sample))
	}
	f.Fuzz(func(t *testing.T, value []byte) { checkCompaction(t, value) })
}
