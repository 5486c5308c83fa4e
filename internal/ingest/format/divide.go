package format

import "bytes"

// Divider is a Reader whose input can be divided into pieces of whole records, to be read on several cores.
type Divider interface {
	Reader
	// Take takes about so many bytes of the input into buf, and reports whether more may follow.
	// Each call of open returns a reader of them, which any goroutine can use.
	Take(buf *[]byte, size int) (open func() Reader, more bool, err error)
	// Join takes in what the reader of a piece has found, for Notes and CheckHeader.
	Join(piece Reader)
}

// DividerOf returns nil unless a reader from NewReader has CSV, or JSON with a record to a line.
func DividerOf(r Reader) Divider {
	json, ok := r.(*jsonReader)
	if ok && !json.byLines {
		return nil
	}
	divider, _ := r.(Divider)
	return divider
}

// takeWhole takes what whole says are whole records, or at the end all that is left.
func (in *input) takeWhole(buf *[]byte, size int, whole func([]byte) int) (piece input, more bool, err error) {
	end := 0
	for end == 0 && (!in.eof || len(in.window()) > 0) {
		b := in.window()
		switch end = whole(b[:min(size, len(b))]); {
		case end > 0:
		case size < len(b):
			size *= 2
		case in.eof:
			end = len(b)
		default:
			if err := in.fill(); err != nil {
				return piece, false, err
			}
		}
	}
	*buf = append((*buf)[:0], in.window()[:end]...)
	piece = input{
		buf: *buf, eof: true, line: in.line, base: in.base + int64(in.pos), decoded: in.decoded, notText: in.notText,
	}
	in.pos, in.line = in.pos+end, in.line+countLines(*buf)
	return piece, !in.eof || len(in.window()) > 0, nil
}

func (r *csvReader) Take(buf *[]byte, size int) (open func() Reader, more bool, err error) {
	text, more, err := r.takeWhole(buf, size, r.whole)
	model := *r
	model.csvSplitter, model.repeats = csvSplitter{separator: r.separator, padded: r.padded}, 0
	return func() Reader {
		piece := model
		piece.input = new(text)
		return &piece
	}, more, err
}

func (r *csvReader) Join(piece Reader) {
	read := piece.(*csvReader)
	r.repeats, r.hasRecords = r.repeats+read.repeats, r.hasRecords || read.hasRecords
}

// whole returns the length of the whole rows that b starts with.
func (r *csvReader) whole(b []byte) (whole int) {
	// A CR at the very end may be half of a CRLF.
	b = bytes.TrimSuffix(b, []byte("\r"))
	if bytes.IndexByte(b, '"') < 0 && bytes.IndexByte(b, '\n') >= 0 {
		return bytes.LastIndexByte(b, '\n') + 1
	}
	for {
		size := r.splitRow(b[whole:], false)
		if size < 0 || whole+size == len(b) {
			return whole
		}
		whole += size + 1
		if b[whole-1] == '\r' && bytes.HasPrefix(b[whole:], []byte("\n")) {
			whole++
		}
	}
}

func (r *jsonReader) Take(buf *[]byte, size int) (open func() Reader, more bool, err error) {
	text, more, err := r.takeWhole(buf, size, func(b []byte) int {
		return bytes.LastIndexAny(bytes.TrimSuffix(b, []byte("\r")), "\r\n") + 1
	})
	return func() Reader { return &jsonReader{input: new(text), byLines: true} }, more, err
}

func (r *jsonReader) Join(Reader) {}
