package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

var isToken = regexp.MustCompile(`^[!-~]{16,1000}$`).MatchString

func readTokenFile(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if !isToken(token) {
		return "", fmt.Errorf("%s must hold one token of 16 to 1,000 ASCII characters, without spaces; "+
			"openssl rand -hex 16 makes one", path)
	}
	return token, nil
}

// guard is what a server or a relay asks of its clients.
type guard struct {
	// tls is nil for none.
	tls *tls.Config
	// unguarded is empty if clients need a token, and else says how to make them.
	unguarded string
	log       *slog.Logger
}

// useCertificate reads the files again whenever they have been renewed.
// Until they fit together, it keeps the last pair that did.
func (g *guard) useCertificate(certFile, keyFile string) error {
	if certFile == "" {
		return nil
	}
	var mu sync.Mutex
	var last *tls.Certificate
	var read [2]int64
	current := func() (*tls.Certificate, error) {
		var written [2]int64
		for i, path := range []string{certFile, keyFile} {
			if info, err := os.Stat(path); err == nil {
				written[i] = info.ModTime().UnixNano()
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if last != nil && written == read {
			return last, nil
		}
		certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
		if read = written; err == nil {
			last = &certificate
		}
		return last, err
	}
	g.tls = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := current()
		if err != nil {
			g.log.Warn("the certificate's files have changed, and cannot be used", "error", err)
		}
		return certificate, nil
	}}
	if _, err := current(); err != nil {
		return fmt.Errorf("the certificate %s and its key %s: %w", certFile, keyFile, err)
	}
	return nil
}

func (g *guard) listen(ctx context.Context, address string) (net.Listener, error) {
	// It is checked before it is bound, so that no port is ever open to the network.
	resolved, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return nil, err
	case wire.IsLocal(resolved):
	case g.unguarded != "":
		return nil, fmt.Errorf("%s can be reached from other machines, and no token is set up; %s",
			address, g.unguarded)
	case g.tls == nil:
		g.log.Warn("with no certificate, tokens and rows cross the network in the clear", "address", address)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
}

// listenForHTTP also returns the scheme.
func (g *guard) listenForHTTP(ctx context.Context, address string) (_ net.Listener, scheme string, err error) {
	listener, err := g.listen(ctx, address)
	if err != nil || g.tls == nil {
		return listener, "http://", err
	}
	return tls.NewListener(listener, g.tls), "https://", nil
}
