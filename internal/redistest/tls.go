package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// StartTLS runs a server that speaks only TLS, with a new self-signed
// certificate that Server.TLS trusts.
func StartTLS(t TB, args ...string) *Server {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.ParseIP(host)},
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	file := filepath.Join(tempDir(t), "server.pem")
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), cert...), 0o600))

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return start(t, &tls.Config{RootCAs: roots, ServerName: host}, func(s *Server) []string {
		return s.arguments(append([]string{
			"--port", "0", "--tls-port", port(s.Addr), "--tls-auth-clients", "no",
			"--tls-cert-file", file, "--tls-key-file", file,
		}, args...))
	})
}
