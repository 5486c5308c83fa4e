// Package fulltext is full-text search:
// what a word is, the language of matches(), and an inverted index with positions.
//
// A Query gives the same answer on a text as on its index, since both go by the one splitter of words here.
package fulltext

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Rules names the way in which words are split and folded.
// An index that was made under other rules must not be searched.
const Rules = "1 " + unicode.Version + " " + norm.Version + " " + cases.UnicodeVersion

// folded has the lower case of each ASCII letter and digit, and 0 for every other byte.
var folded = func() (table [256]byte) {
	for c := range rune(utf8.RuneSelf) {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			table[c] = byte(unicode.ToLower(c))
		}
	}
	return table
}()

// unspaced are the scripts that put no spaces between words.
// Each of their characters counts as one, so a phrase finds any stretch.
var unspaced = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar,
	{
		R16: []unicode.Range16{
			{Lo: '〆', Hi: '〆', Stride: 1}, {Lo: 'ー', Hi: 'ー', Stride: 1}, {Lo: 'ｰ', Hi: 'ｰ', Stride: 1},
		},
	}, // Japanese, though Unicode gives them no script
}

var folder = cases.Fold()

// words splits a text into runs of letters, digits and marks, and folds their case and their ways of being encoded.
type words struct {
	rest []byte
	word []byte
}

// next returns a word that is valid until the next call, or nil at the end.
func (w *words) next() []byte {
	for b := w.rest; ; {
		for len(b) > 0 && folded[b[0]] == 0 && b[0] < utf8.RuneSelf {
			b = b[1:]
		}
		if len(b) == 0 {
			w.rest = nil
			return nil
		}
		word := w.word[:0]
		for _, c := range b {
			if c = folded[c]; c == 0 {
				break
			}
			word = append(word, c)
		}
		size := len(word)
		if size < len(b) && b[size] >= utf8.RuneSelf {
			word, size = unicodeWord(word[:0], b)
		}
		if b, w.word = b[size:], word; len(word) > 0 {
			w.rest = b
			return word
		}
	}
}

// unicodeWord appends the word that b starts with, and returns how much of b that is.
// If there is none it skips a character.
func unicodeWord(dst, b []byte) (word []byte, size int) {
	for alone := false; size < len(b); {
		r, width := utf8.DecodeRune(b[size:])
		if size > 0 && (unicode.IsMark(r) || r == 'ﾞ' || r == 'ﾟ') { // those two count as letters, but fold to marks
			size += width
			continue
		}
		inWord, apart := unicode.IsLetter(r) || unicode.IsNumber(r), r >= 0xe00 && unicode.In(r, unspaced...)
		if size == 0 && !inWord {
			return dst, width
		}
		if size > 0 && (!inWord || alone || apart) {
			break
		}
		alone, size = apart, size+width
	}
	return norm.NFKC.Append(dst, folder.Bytes(norm.NFKD.Bytes(b[:size]))...), size
}
