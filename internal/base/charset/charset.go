// Package charset is the one place where bytes become text.
// It guesses nothing: an encoding is named, or a byte order mark gives it.
//
// What is not valid in its encoding comes out as bytes that are not valid UTF-8, as it would from a file in UTF-8.
// So a reader has one test for every encoding, and knows the line.
package charset

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Encoding is a name that Named has returned. The zero Encoding is UTF-8 for want of a name.
type Encoding string

// The encodings that have byte order marks.
const (
	UTF8    Encoding = "utf-8"
	UTF16LE Encoding = "utf-16le"
	UTF16BE Encoding = "utf-16be"
)

var (
	// otherNames are those that the registries lack, or give a meaning that is of no use here.
	otherNames = map[string]Encoding{
		"utf8": UTF8, "ascii": UTF8, "us-ascii": UTF8, "sql-ascii": UTF8, "unicode": UTF8, "utf-16": UTF16LE,
		"latin7": "iso-8859-13", "latin9": "iso-8859-15", "koi8r": "koi8-r", "koi8u": "koi8-u", "uhc": "euc-kr",
		"win866": "ibm866", "win874": "windows-874", "euc-cn": "gbk",
	}
	windowsName = regexp.MustCompile(`^win(125\d)$`)
)

// Named returns the encoding that IANA, the web or PostgreSQL knows by a name.
func Named(name string) (Encoding, error) {
	dashed := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	for _, e := range []Encoding{
		otherNames[dashed], Encoding(strings.ToLower(name)),
		Encoding(windowsName.ReplaceAllString(dashed, "windows-$1")),
	} {
		switch registered, _ := htmlindex.Name(e.library()); {
		case registered == "iso-2022-jp", strings.HasPrefix(string(e), "hz"), e.library() == encoding.Replacement:
			// These shift between states, and so cannot be read from the middle of a file.
		case registered == string(UTF8), registered == string(UTF16LE), registered == string(UTF16BE):
			return Encoding(registered), nil
		case e.library() != nil:
			return e, nil
		}
	}
	return "", fmt.Errorf("%q is not an encoding that can be read, such as windows-1252, shift_jis or utf-16le", name)
}

// library returns nil for a name that is not known.
func (e Encoding) library() encoding.Encoding {
	found, _ := ianaindex.IANA.Encoding(string(e))
	if found == nil {
		found, _ = htmlindex.Get(string(e))
	}
	return found
}

// IsUTF8 reports whether bytes in e are their own text.
func (e Encoding) IsUTF8() bool { return e == "" || e == UTF8 || e.library() == nil }

// IsUTF16 reports whether e has two bytes to a unit.
func (e Encoding) IsUTF16() bool { return e == UTF16LE || e == UTF16BE }

// Marked returns the encoding that a file's byte order mark gives, and the size of the mark. With no mark it returns e.
func (e Encoding) Marked(start []byte) (_ Encoding, mark int) {
	// With no room for text, all that it takes is the mark.
	switch _, mark, _ = unicode.BOMOverride(transform.Nop).Transform(nil, start, true); {
	case mark == 0:
		return e, 0
	case mark == len("\ufeff"):
		return UTF8, mark
	case start[0] == 0xff:
		return UTF16LE, mark
	}
	return UTF16BE, mark
}

// MayBeMark reports whether a file so far is only the start of a byte order mark.
func MayBeMark(start []byte) bool {
	return len(start) == 1 && start[0] >= 0xfe || len(start) < 3 && string(start) == "\ufeff"[:len(start)]
}

// Reader returns the text of r, which comes after any mark.
func (e Encoding) Reader(r io.Reader) io.Reader {
	if e.IsUTF8() {
		return r
	}
	return transform.NewReader(r, e.decoder())
}

// Decode returns the text of bytes that come after any mark.
// Unless they are final, it leaves out a character that is cut off.
func (e Encoding) Decode(raw []byte, final bool) []byte {
	if e.IsUTF8() {
		return raw
	}
	text := make([]byte, len(raw)*len(invalid))
	n, _, _ := e.decoder().Transform(text, raw, final) // it has room, and can only lack the rest of a character
	return text[:n]
}

// RawSize returns how many bytes of raw make so many of its text.
func (e Encoding) RawSize(raw []byte, textSize int) int {
	if e.IsUTF8() {
		return textSize
	}
	_, size, _ := e.library().NewDecoder().Transform(make([]byte, textSize), raw, true) // it stops for lack of room
	return size
}

// Encode returns the bytes of a text, or an error if e lacks one of its characters.
func (e Encoding) Encode(text []byte) ([]byte, error) {
	if e.IsUTF8() {
		return text, nil
	}
	return e.library().NewEncoder().Bytes(text)
}

// Mend returns text with U+FFFD for what was not valid.
func Mend(text []byte) []byte { return bytes.ToValidUTF8(text, []byte(replacement)) }

// invalid is as long as replacement, so that it changes no place in a text.
const replacement, invalid = "\ufffd", "\xff\xff\xff"

// strictDecoder puts invalid where the library's has put U+FFFD without a word.
type strictDecoder struct {
	transform.Transformer
	// genuine is U+FFFD itself, in an encoding that has it.
	genuine []byte
}

func (e Encoding) decoder() strictDecoder {
	genuine, _ := e.Encode([]byte(replacement))
	return strictDecoder{e.library().NewDecoder(), genuine}
}

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = d.Transformer.Transform(dst, src, atEOF)
	// Decoding a stretch again shows which bytes it came from.
	take := func(text []byte) (raw []byte) {
		_, size, _ := d.Transformer.Transform(text, src, atEOF)
		raw, src = src[:size], src[size:]
		return raw
	}
	for text := dst[:nDst]; ; {
		before, after, found := bytes.Cut(text, []byte(replacement))
		if !found {
			return nDst, nSrc, err
		}
		take(before)
		if char := text[len(before):][:len(replacement)]; !bytes.Equal(take(char), d.genuine) {
			copy(char, invalid)
		}
		text = after
	}
}
