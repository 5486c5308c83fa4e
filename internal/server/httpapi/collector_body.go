package httpapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
)

const (
	// maxBodyBytes limits a collector's body, packed or not. It is held whole, so that its upload can be made again.
	maxBodyBytes = 64 << 20
	// Buffers start at the first size, and are kept for other requests up to the second.
	firstBufferBytes, maxPooledBytes = 32 << 10, 8 << 20
	// A block of snappy cannot unpack to more than so many times its size.
	maxSnappyRatio = 22
)

// heldBody is a request's unpacked body. Release it.
type heldBody struct {
	bytes []byte
	db    *db.DB
	share db.Share
}

var (
	bodyBuffers = sync.Pool{New: func() any { return new([]byte) }}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

func (b *heldBody) release() {
	if b.share.Release(); cap(b.bytes) <= maxPooledBytes {
		bodyBuffers.Put(new(b.bytes[:0]))
	}
}

func (a *api) newBody() *heldBody {
	return &heldBody{bytes: *bodyBuffers.Get().(*[]byte), db: a.db, share: a.db.NewShare()}
}

// readBody takes one with no Content-Encoding for a block of snappy if it is told so, and else by its first bytes.
func (a *api) readBody(r *http.Request, isSnappy bool) (*heldBody, error) {
	sent := a.newBody()
	err := sent.check(r.ContentLength)
	if err == nil {
		err = sent.readFrom(cancellableBody{r.Body, r.Context()})
	}
	if err != nil {
		sent.release()
		if cause := context.Cause(r.Context()); errors.Is(cause, db.ErrRevoked) {
			return nil, cause
		}
		return nil, blame(err, "reading the body")
	}
	encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
	switch {
	case encoding != "":
	case isSnappy:
		encoding = "snappy"
	case bytes.HasPrefix(sent.bytes, []byte("\x1f\x8b")):
		encoding = "gzip"
	case bytes.HasPrefix(sent.bytes, []byte("\x28\xb5\x2f\xfd")):
		encoding = "zstd"
	}
	if encoding == "" || encoding == "identity" || len(sent.bytes) == 0 {
		return sent, nil
	}
	defer sent.release()
	body := a.newBody()
	if err := body.unpack(encoding, sent.bytes); err != nil {
		body.release()
		return nil, blame(err, "the body is not whole and sound "+encoding)
	}
	return body, nil
}

// blame makes the sender's fault of an error that is no refusal yet.
func blame(err error, what string) error {
	if refusal.CodeOf(err) == refusal.Internal {
		return badRequest("%s: %w", what, err)
	}
	return err
}

func (b *heldBody) unpack(encoding string, packed []byte) error {
	switch encoding {
	case "snappy":
		return b.unpackSnappy(packed)
	case "gzip", "x-gzip":
		r := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(r)
		if err := r.Reset(bytes.NewReader(packed)); err != nil {
			return err
		}
		return b.readFrom(r)
	case "deflate":
		r, err := zlib.NewReader(bytes.NewReader(packed))
		if err != nil {
			return err
		}
		return b.readFrom(r)
	case "zstd":
		// HTTP allows it no larger window.
		r, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
		if err != nil {
			return err
		}
		defer r.Close()
		return b.readFrom(r)
	}
	return badRequest("Content-Encoding %s is not gzip, deflate, snappy or zstd", refusal.Excerpt(encoding))
}

func (b *heldBody) unpackSnappy(packed []byte) error {
	size, err := snappy.DecodedLen(packed)
	if err != nil {
		return err
	}
	if size <= maxBodyBytes && size > maxSnappyRatio*len(packed) {
		return io.ErrUnexpectedEOF
	}
	if err := b.grow(size, size); err != nil {
		return err
	}
	unpacked, err := snappy.Decode(b.bytes[:size], packed)
	b.bytes = b.bytes[:len(unpacked)]
	return err
}

// readFrom takes memory only as bytes come, so that a size which is merely claimed costs nothing.
func (b *heldBody) readFrom(r io.Reader) error {
	for {
		held := len(b.bytes)
		room := min(max(2*held, firstBufferBytes), maxBodyBytes+1)
		if err := b.grow(held, room); err != nil {
			return err
		}
		for len(b.bytes) < room {
			n, err := r.Read(b.bytes[len(b.bytes):room])
			if b.bytes = b.bytes[:len(b.bytes)+n]; err == io.EOF { //nolint:errorlint // a wrapped EOF is a cut body
				return b.check(int64(len(b.bytes)))
			} else if err != nil {
				return err
			}
		}
	}
}

// grow makes room for so many bytes in all, for a body that has at least a size.
func (b *heldBody) grow(size, room int) error {
	if err := b.check(int64(size)); err != nil {
		return err
	}
	if err := b.share.Grow(int64(room)); err != nil {
		return err
	}
	if room > cap(b.bytes) {
		b.bytes = append(make([]byte, 0, room), b.bytes...)
	}
	return nil
}

func (b *heldBody) check(size int64) error {
	if size > maxBodyBytes {
		return refusal.Errorf(refusal.TooLarge, "a request holds at most %d MiB once unpacked; send smaller batches",
			maxBodyBytes>>20)
	}
	return b.db.CheckUploadSize(size)
}
