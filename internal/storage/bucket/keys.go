package bucket

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// keySource is a place to look for keys. The library's chain drops its errors, and goes on with no keys at all.
type keySource struct {
	credentials.Provider
	name string
	// lack is nil if it has given keys, or was not asked.
	lack atomic.Pointer[error]
}

func (s *keySource) RetrieveWithCredContext(c *credentials.CredContext) (credentials.Value, error) {
	keys, err := s.Provider.RetrieveWithCredContext(c)
	switch {
	case keys.AccessKeyID != "" || keys.SecretAccessKey != "":
		s.lack.Store(nil)
	case err != nil:
		s.lack.Store(&err)
	default:
		s.lack.Store(new(errors.New("it has none")))
	}
	return keys, err
}

type keySources []*keySource

func newKeySources() keySources {
	all := keySources{
		{Provider: &credentials.EnvAWS{}, name: "the environment"},
		{Provider: &credentials.FileAWSCredentials{}, name: "the file of credentials"},
	}
	if !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		all = append(all, &keySource{Provider: &credentials.IAM{}, name: "the machine's role"})
	}
	return all
}

func (all keySources) chain() *credentials.Credentials {
	var providers []credentials.Provider
	for _, s := range all {
		providers = append(providers, s)
	}
	return credentials.NewChainCredentials(providers)
}

// lacking says why requests go with no keys, or is "" if they have some.
func (all keySources) lacking() string {
	var reasons []string
	for _, s := range all {
		lack := s.lack.Load()
		if lack == nil {
			return ""
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", s.name, *lack))
	}
	return strings.Join(reasons, "; ")
}
