package clustertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

const (
	accessKey = "hitherto"
	secretKey = "only-for-tests"
	region    = "us-east-1"
	bucket    = "hitherto"

	identities = `{"identities": [{"name": "hitherto", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "` + accessKey + `", "secretKey": "` + secretKey + `"}]}]}`

	seaweedPorts = 8 // HTTP and gRPC for each of four services
)

type seaweed struct {
	daemon
	address string // of S3
}

func newSeaweed(dir string, port int) (*seaweed, error) {
	weed, err := exec.LookPath("weed")
	if err != nil {
		return nil,
			errors.New("SeaweedFS's weed is not on the PATH: install it, for instance as conda-forge's seaweedfs")
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600); err != nil {
		return nil, err
	}
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.peers=none", // or it waits for an election
		"-master.volumeSizeLimitMB=1024", "-volume.max=200", "-volume.minFreeSpace=100MiB",
		"-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	s := &seaweed{address: porttest.Loopback(port)}
	for i, service := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", service, port+2*i),
			fmt.Sprintf("-%s.port.grpc=%d", service, port+2*i+1))
	}
	s.daemon = daemon{
		name: "SeaweedFS",
		log:  dir + ".log",
		command: func() *exec.Cmd {
			cmd := exec.Command(weed, args...)
			cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{}
			cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir} // it would take up the user's keys and settings
			return cmd
		},
		serves: s.writeAndRead,
		fatal:  syscall.SIGKILL,
	}
	return s, nil
}

// writeAndRead tries all four services, since S3's port opens before the others have found each other.
func (s *seaweed) writeAndRead(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	s3, err := minio.NewCore(s.address, &minio.Options{
		Creds:      credentials.NewStaticV4(accessKey, secretKey, ""),
		Region:     region,
		Transport:  &http.Transport{DisableKeepAlives: true},
		MaxRetries: 1,
	})
	if err != nil {
		return err
	}
	exists, err := s3.BucketExists(ctx, bucket)
	if err == nil && !exists {
		err = s3.MakeBucket(ctx, bucket, minio.MakeBucketOptions{})
	}
	if err != nil {
		return err
	}
	const key, text = "probe", "ready"
	for range 2 { // version 4.18 may take one write, and then none until it is 15 seconds old
		_, err := s3.PutObject(ctx, bucket, key, strings.NewReader(text), int64(len(text)),
			"", "", minio.PutObjectOptions{DisableContentSha256: true})
		if err != nil {
			return err
		}
	}
	content, _, _, err := s3.GetObject(ctx, bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, content)
	return errors.Join(err, content.Close())
}
