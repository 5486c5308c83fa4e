package protocol

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"unsafe"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// PageBytes is the most text that a page has, but for its last row.
const PageBytes = 4 << 20

// Page is some rows, column by column. It is sent as it lies in memory.
type Page []schema.Vector

// Lengths has those of a vector's slices.
type Lengths struct{ Nulls, Words, Ends, Data int }

// Size returns the bytes of the vector.
func (n Lengths) Size() int { return n.Nulls + 8*n.Words + 4*n.Ends + n.Data }

// Lengths describes the page to its reader.
func (p Page) Lengths() []Lengths {
	lengths := make([]Lengths, len(p))
	for i, v := range p {
		lengths[i] = Lengths{len(v.Nulls), len(v.Words), len(v.Ends), len(v.Data)}
	}
	return lengths
}

// Bytes returns the memory of a slice.
func Bytes[T bool | uint32 | int64 | uint64](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

func (p Page) slices(yield func([]byte) bool) {
	for _, v := range p {
		if !yield(Bytes(v.Nulls)) || !yield(Bytes(v.Words)) || !yield(Bytes(v.Ends)) || !yield(v.Data) {
			return
		}
	}
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// Conn is one end of a connection. One goroutine may send while another receives.
type Conn struct {
	*net.UnixConn
	in      *bufio.Reader
	out     *bufio.Writer
	decoder *gob.Decoder
	encoder *gob.Encoder
}

// Socket takes over a file that is one.
func Socket(file *os.File) (*net.UnixConn, error) {
	defer file.Close() //nolint:errcheck // it has only been duplicated
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// NewConn takes over a socket.
func NewConn(socket *net.UnixConn) *Conn {
	const bufferBytes = 32 << 10
	in, out := bufio.NewReaderSize(socket, bufferBytes), bufio.NewWriterSize(socket, bufferBytes)
	return &Conn{socket, in, out, gob.NewDecoder(in), gob.NewEncoder(out)}
}

// Send sends a request.
func (c *Conn) Send(r *Request) error { return errors.Join(c.encoder.Encode(r), c.out.Flush()) }

// Request receives one.
func (c *Conn) Request() (*Request, error) {
	r := &Request{}
	return r, c.decoder.Decode(r)
}

// Answer sends a reply and its page, which may be nil.
func (c *Conn) Answer(r *Reply, page Page) error {
	r.Page = page.Lengths()
	err := c.encoder.Encode(r)
	for part := range page.slices {
		_, _ = c.out.Write(part) // Flush reports a failure
	}
	return errors.Join(err, c.out.Flush())
}

// Reply receives one. If it has a Page, ReadPage must come next.
func (c *Conn) Reply() (*Reply, error) {
	r := &Reply{}
	return r, c.decoder.Decode(r)
}

// ReadPage reads the page that a reply describes into the memory of another.
func (c *Conn) ReadPage(lengths []Lengths, into Page) error {
	for i, n := range lengths {
		v := &into[i]
		v.Nulls, v.Words = resize(v.Nulls, n.Nulls), resize(v.Words, n.Words)
		v.Ends, v.Data = resize(v.Ends, n.Ends), resize(v.Data, n.Data)
	}
	for part := range into.slices {
		if _, err := io.ReadFull(c.in, part); err != nil {
			return err
		}
	}
	return nil
}
