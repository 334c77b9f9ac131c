package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/internal/driver/credentials"
	"github.com/understudy-ha/understudy/internal/textfile"
)

const shortestToken = 16

// secrets are what the proxy's files hold. Each is nil if its flag is not given.
type secrets struct {
	token       []byte
	certificate *tls.Certificate
}

// CheckFiles reports whether the token and the certificate can be used.
func (o Options) CheckFiles() error {
	_, err := o.files().Read()
	return err
}

func (o Options) files() credentials.Files[secrets] {
	token, certificate, key := textfile.Credential(o.TokenFile), textfile.Credential(o.Certificate), textfile.Credential(o.Key)
	return credentials.Files[secrets]{
		Paths: []string{token, certificate, key},
		Read:  func() (*secrets, error) { return readSecrets(token, certificate, key) },
	}
}

func readSecrets(tokenPath, certificatePath, keyPath string) (*secrets, error) {
	if (certificatePath == "") != (keyPath == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	var s secrets
	if tokenPath != "" {
		token, err := textfile.ReadSecret(tokenPath)
		if err == nil && len(token) < shortestToken {
			err = fmt.Errorf("a token of under %d characters could be guessed: make one with `openssl rand -hex 32`", shortestToken)
		}
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		s.token = []byte(token)
	}
	if certificatePath != "" {
		pair, err := textfile.ReadKeyPair(certificatePath, keyPath)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		s.certificate = &pair
	}
	return &s, nil
}
