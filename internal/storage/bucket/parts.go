package bucket

import (
	"context"
	"crypto/md5" //nolint:gosec // S3 checks a part by it
	"encoding/base64"
	"io"
	"time"

	"github.com/minio/minio-go/v7"
)

const (
	// S3 takes at most 5 GB in a request, and a smaller one costs less to send again.
	defaultPartBytes = 256 << 20
	maxParts         = 10_000
)

// putParts is Put for a large object, which comes to be only with the last request.
func (b *Bucket) putParts(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	var id string
	err := b.persist(ctx, func() (err error) {
		id, err = b.s3.NewMultipartUpload(ctx, b.name, key, minio.PutObjectOptions{})
		return err
	})
	if err != nil {
		return err
	}
	var parts []minio.CompletePart
	step := max(b.partBytes, size/maxParts+1)
	for from := int64(0); from < size && err == nil; from += step {
		part := minio.CompletePart{PartNumber: len(parts) + 1}
		section := io.NewSectionReader(content, from, min(step, size-from))
		part.ETag, err = b.putPart(ctx, key, id, part.PartNumber, section)
		parts = append(parts, part)
	}
	if err == nil {
		err = b.persist(ctx, func() error {
			_, err := b.s3.CompleteMultipartUpload(ctx, b.name, key, id, parts, minio.PutObjectOptions{})
			return err
		})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = b.s3.AbortMultipartUpload(ctx, b.name, key, id) // a lifecycle rule removes what this leaves
	}
	return err
}

func (b *Bucket) putPart(ctx context.Context, key, id string, n int, part *io.SectionReader) (tag string, _ error) {
	sum := md5.New() //nolint:gosec // as above
	if _, err := io.CopyN(sum, part, part.Size()); err != nil {
		return "", err
	}
	options := minio.PutObjectPartOptions{
		Md5Base64: base64.StdEncoding.EncodeToString(sum.Sum(nil)), DisableContentSha256: true,
	}
	err := b.persist(ctx, func() error {
		body := &loan{reader: io.NewSectionReader(part, 0, part.Size())}
		defer body.end()
		stored, err := b.s3.PutObjectPart(ctx, b.name, key, id, n, body, part.Size(), options)
		tag = stored.ETag
		return err
	})
	return tag, err
}
