package bucket

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/minio/minio-go/v7"
)

// Get returns an object's content. The error is [fs.ErrNotExist] only if S3 says that the bucket has no such key.
func (b *Bucket) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	d := &download{from: b, ctx: ctx, name: name}
	if err := d.request(); err != nil {
		return nil, err
	}
	return d, nil
}

// download goes on where a connection has broken, if that has got any further than the one before.
type download struct {
	io.ReadCloser
	from       *Bucket
	ctx        context.Context
	name, etag string
	// It has read so many bytes, and the last request began at one.
	read, began int64
}

func (d *download) request() error {
	var options minio.GetObjectOptions
	if d.began = d.read; d.read > 0 {
		if err := errors.Join(options.SetRange(d.read, 0), options.SetMatchETag(d.etag)); err != nil {
			return d.from.failed("get", d.name, err)
		}
	}
	err := d.from.persist(d.ctx, func() error {
		content, info, _, err := d.from.s3.GetObject(d.ctx, d.from.name, d.from.prefix+d.name, options)
		if err == nil {
			d.ReadCloser, d.etag = content, info.ETag
		}
		return err
	})
	if refusal := minio.ToErrorResponse(err); refusal.Code == minio.NoSuchKey {
		err = fs.ErrNotExist
		if refusal.XMLName.Local == "" { // the library reports any bare 404, such as a proxy's, as a missing key
			err = errors.New("the endpoint answered 404 Not Found, but not as S3 does")
		}
	}
	return d.from.failed("get", d.name, err)
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	d.read += int64(n)
	if err == nil || errors.Is(err, io.EOF) || !mayPass(err) || d.read == d.began {
		return n, err
	}
	_ = d.Close() // it is broken
	return n, d.request()
}
