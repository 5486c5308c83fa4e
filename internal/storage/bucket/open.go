package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/hitherto-db/hitherto/internal/base/watchdog"
)

// Open takes s3://bucket/prefix, and the other settings from the usual AWS_* variables. It makes no request.
func Open(_ context.Context, url string) (*Bucket, error) {
	name, prefix, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("the bucket's URL: %w", err) // which is not shown, as it may have keys in it
	}
	b := &Bucket{name: name, prefix: prefix, transport: newTransport(), keys: newKeySources()}
	b.partBytes = defaultPartBytes
	options := &minio.Options{
		Creds:      b.keys.chain(),
		Region:     cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")), // if empty, the bucket is asked
		Secure:     true,
		Transport:  b.transport,
		MaxRetries: 1,
	}
	host := "s3.amazonaws.com"
	endpoint, err := customEndpoint()
	if err != nil {
		return nil, err
	}
	if endpoint != nil {
		host, options.Secure, options.BucketLookup = endpoint.Host, endpoint.Scheme == "https", minio.BucketLookupPath
	}
	if b.s3, err = minio.NewCore(host, options); err != nil {
		return nil, fmt.Errorf("S3 endpoint %s: %w", host, err)
	}
	return b, nil
}

func newTransport() *watchdog.Transport {
	return &watchdog.Transport{
		Patience: func(*http.Request) time.Duration { return 10 * time.Second },
		Next: &http.Transport{
			Proxy: http.ProxyFromEnvironment,
			// all attempts fit in the patience
			DialContext:         (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConns:        32,
			MaxIdleConnsPerHost: 32,
			IdleConnTimeout:     time.Minute,
			DisableCompression:  true,
		},
	}
}

func parseURL(url string) (name, prefix string, err error) {
	rest, ok := strings.CutPrefix(url, "s3://")
	if !ok || strings.ContainsAny(rest, "?#") {
		return "", "", errors.New("write it as s3://bucket/prefix")
	}
	name, prefix, _ = strings.Cut(rest, "/")
	if strings.ContainsAny(name, ":@") {
		return "", "", errors.New("write it as s3://bucket/prefix, with the server in AWS_ENDPOINT_URL and the " +
			"keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if err := s3utils.CheckValidBucketName(name); err != nil {
		return "", "", err
	}
	if prefix == "" {
		return name, "", nil
	}
	prefix = strings.TrimSuffix(prefix, "/")
	if prefix == "" || path.Clean("/"+prefix) != "/"+prefix { // servers disagree on what such keys mean
		return "", "", errors.New(`no part of the prefix may be empty, "." or ".."`)
	}
	return name, prefix + "/", nil
}

// customEndpoint returns nil for Amazon's own.
func customEndpoint() (*url.URL, error) {
	for _, variable := range []string{"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"} {
		value := os.Getenv(variable)
		if value == "" {
			continue
		}
		endpoint, err := url.Parse(value)
		if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
			strings.Trim(endpoint.Path, "/") != "" {
			return nil, fmt.Errorf("%s: write it as https://host or http://host:port, with no path", variable)
		}
		return endpoint, nil
	}
	return nil, nil
}
