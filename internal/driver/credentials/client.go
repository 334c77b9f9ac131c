package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/textfile"
)

// A Client is what a connector needs to trust its server, and to be trusted by it.
type Client struct {
	TLS           *tls.Config
	Authorization []string // It is the header's value, or nil.
}

// OfConnector returns the files that the cluster's file names for its connector.
func OfConnector(cfg config.Connector) Files[Client] {
	return Files[Client]{
		Paths: []string{cfg.CA, cfg.Certificate, cfg.Key, cfg.Authorization},
		Read:  func() (*Client, error) { return readClient(cfg) },
	}
}

func readClient(cfg config.Connector) (*Client, error) {
	c := &Client{TLS: &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(1)}}
	if cfg.CA != "" {
		pem, err := textfile.Read(cfg.CA)
		if err != nil {
			return nil, fmt.Errorf("connector.ca: %w", err)
		}
		c.TLS.RootCAs = x509.NewCertPool()
		if !c.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("connector.ca: %s holds no certificate in PEM form", cfg.CA)
		}
	}
	if cfg.Certificate != "" {
		pair, err := textfile.ReadKeyPair(cfg.Certificate, cfg.Key)
		if err != nil {
			return nil, fmt.Errorf("connector.certificate and connector.key: %w", err)
		}
		c.TLS.Certificates = []tls.Certificate{pair}
	}
	if cfg.Authorization != "" {
		value, err := textfile.ReadSecret(cfg.Authorization)
		if err != nil {
			return nil, fmt.Errorf("connector.authorization_file: %w", err)
		}
		c.Authorization = []string{value}
	}
	return c, nil
}
