package charset

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func named(t *testing.T, name string) Encoding {
	t.Helper()
	e, err := Named(name)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestDecoding(t *testing.T) {
	for _, c := range []struct{ name, raw, want string }{
		{"UTF8", "é\xe9", "é\xe9"},
		{"us-ascii", "é", "é"},
		{"WIN1252", "\x80 \xe9 \x81", "€ é " + invalid},
		{"cp1251", "\xe9", "й"},
		{"LATIN2", "\xb1", "ą"},
		{"ISO_8859_5", "\xd9", "й"},
		{"cp437", "\x82", "é"},
		{"SJIS", "\x95\x5c\x95\n", "表" + invalid + "\n"},
		{"EUC_JP", "\xc9\xbd", "表"},
		{"utf-16", "\xfd\xff\x3d\xd8a\x00\x3d\xd8\x00\xdea", "\ufffd" + invalid + "a😀" + invalid},
		{"gb18030", "\x84\x31\xa4\x37\xff", "\ufffd" + invalid},
		{"windows-1252", "\ufeffé", "é"},
		{"windows-1252", "\xfe\xff\x00\xe9", "é"},
		{"utf-16be", "\xff\xfe\xe9\x00", "é"},
	} {
		e, mark := named(t, c.name).Marked([]byte(c.raw))
		read, err := io.ReadAll(e.Reader(iotest.OneByteReader(strings.NewReader(c.raw[mark:]))))
		got := e.Decode([]byte(c.raw[mark:]), true)
		if string(got) != c.want || string(read) != c.want || err != nil {
			t.Errorf("%q in %s: got %q and %q, %v", c.raw, c.name, got, read, err)
		}
	}
}

func TestNamesThatAreRefused(t *testing.T) {
	for _, name := range []string{
		"", "klingon", "iso-2022-jp", "csISO2022JP", "hz-gb-2312", "iso-2022-kr", "utf-32", "utf-7",
	} {
		if e, err := Named(name); err == nil {
			t.Errorf("%q is %s", name, e)
		}
	}
}

// TestPlacesAreExact cuts random bytes at each character, and decodes the two sides apart.
func TestPlacesAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"utf-16le", "utf-16be", "windows-1252", "shift_jis", "euc-jp", "euc-kr", "gb18030"} {
		e, raw := named(t, name), make([]byte, 40)
		for range 100 {
			for i := range raw {
				raw[i] = []byte{byte(random.Uint32()), byte(random.Uint32()), '\n', 0xd8, 0xdc}[random.IntN(5)]
			}
			text := e.Decode(raw, true)
			for at := 0; at < len(text); {
				if rest := e.Decode(raw[e.RawSize(raw, at):], true); !bytes.Equal(rest, text[at:]) {
					t.Fatalf("%q in %s, from %d: got %q, want %q", raw, name, at, rest, text[at:])
				}
				_, size := utf8.DecodeRune(text[at:])
				if text[at] == invalid[0] {
					size = len(invalid)
				}
				at += size
			}
		}
	}
}
