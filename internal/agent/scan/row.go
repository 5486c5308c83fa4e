package scan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// row is what the table says of a file, short of the text itself.
type row struct {
	path string
	stamp
	owner   string
	sum     digest
	hasText bool
}

// stamp is what writing to a file changes.
type stamp struct {
	size              int64
	modified, changed micros
}

func stampOf(osPath string, info fs.FileInfo) stamp {
	return stamp{info.Size(), microsOf(info.ModTime()), microsOf(fileinfo.Changed(osPath, info))}
}

// digest is a SHA-256. The zero value stands for NULL.
type digest [sha256.Size]byte

// micros is an instant as the server keeps it, in microseconds since 1970.
type micros int64

// noTime stands for NULL, which takes the place of a time that the server would refuse.
const noTime micros = math.MinInt64

func microsOf(t time.Time) micros {
	year := t.UTC().Year()
	if year < 1 || year > 9999 {
		return noTime
	}
	return micros(t.UnixMicro())
}

func (m micros) appendJSON(dst []byte) []byte {
	if m == noTime {
		return append(dst, "null"...)
	}
	return schema.TimeValue(time.UnixMicro(int64(m))).AppendJSON(dst)
}

// appendJSON leaves out a NULL text, so that a table needs that column only if it is used.
func (r row) appendJSON(dst, text []byte) []byte {
	dst = schema.AppendJSONString(append(dst, `{"path":`...), r.path)
	dst = strconv.AppendInt(append(dst, `,"size":`...), r.size, 10)
	dst = r.modified.appendJSON(append(dst, `,"modified":`...))
	dst = r.changed.appendJSON(append(dst, `,"changed":`...))
	if r.owner != "" {
		dst = schema.AppendJSONString(append(dst, `,"owner":`...), r.owner)
	}
	if r.sum != (digest{}) {
		dst = append(hex.AppendEncode(append(dst, `,"sha256":"`...), r.sum[:]), '"')
	}
	if r.hasText {
		dst = schema.AppendJSONString(append(dst, `,"text":`...), text)
	}
	return append(dst, '}')
}

func appendDelete(dst []byte, path string) []byte {
	return append(schema.AppendJSONString(append(dst, `{"`+schema.OpName+`":"delete","path":`...), path), '}')
}

// escape returns a name as UTF-8. Since U+FFFD is itself escaped, no two names give the same text.
func escape(name string) string {
	if !strings.ContainsRune(name, utf8.RuneError) { // which also finds bytes that are not UTF-8
		return name
	}
	var escaped []byte
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError {
			escaped, name = fmt.Appendf(escaped, "%c%02X", r, name[0]), name[1:]
		} else {
			escaped, name = append(escaped, name[:size]...), name[size:]
		}
	}
	return string(escaped)
}
