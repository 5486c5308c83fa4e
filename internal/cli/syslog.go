package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/syslog"
)

// syslogPort says where a server takes syslog, and from whom.
type syslogPort struct {
	address, caFile string
	from            []netip.Prefix
}

func (p *syslogPort) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.address, "syslog", "", "an `address` on which to take syslog over TCP")
	cmd.Flags().StringVar(&p.caFile, "syslog-ca", "",
		"a PEM `file` with the authority whose certificates senders of syslog must show")
	addFlag(cmd, "syslog-from", "networks", "take syslog only from these, such as 10.0.0.0/8,192.168.1.7",
		func(text string) error {
			for network := range strings.SplitSeq(text, ",") {
				prefix, err := netip.ParsePrefix(network)
				if address, notOne := netip.ParseAddr(network); notOne == nil {
					prefix, err = address.Prefix(address.BitLen())
				}
				if p.from = append(p.from, prefix); err != nil {
					return fmt.Errorf("%q is neither an address nor a network such as 10.0.0.0/8", network)
				}
			}
			return nil
		})
}

func (p *syslogPort) options(g *guard) (syslog.Options, error) {
	o := syslog.Options{TLS: g.tls, From: p.from, Log: g.log}
	switch {
	case p.address == "" && (p.caFile != "" || p.from != nil):
		return o, errors.New("--syslog-ca and --syslog-from need --syslog")
	case p.caFile == "":
		return o, nil
	case g.tls == nil:
		return o, errors.New("--syslog-ca needs --tls-cert and --tls-key")
	}
	text, err := os.ReadFile(p.caFile)
	if err != nil {
		return o, fmt.Errorf("--syslog-ca: %w", err)
	}
	o.TLS = g.tls.Clone()
	o.TLS.ClientAuth, o.TLS.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !o.TLS.ClientCAs.AppendCertsFromPEM(text) {
		return o, fmt.Errorf("--syslog-ca: %s has no certificate in PEM", p.caFile)
	}
	return o, nil
}

func (p *syslogPort) serve(ctx context.Context, g *guard, database *db.DB) error {
	options, err := p.options(g)
	if err != nil || p.address == "" {
		return err
	}
	resolved, err := net.ResolveTCPAddr("tcp", p.address)
	if err != nil {
		return fmt.Errorf("--syslog: %w", err)
	}
	if !options.Guarded() && (database.Guarded() || !wire.IsLocal(resolved)) {
		return syslog.ErrUnguarded
	}
	listener, err := g.listen(ctx, p.address)
	if err != nil {
		return err
	}
	g.log.Info("taking syslog", "address", listener.Addr().String())
	return syslog.Serve(ctx, listener, database, options)
}
