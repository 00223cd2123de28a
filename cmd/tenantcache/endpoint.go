package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/remote"
)

// It quotes nothing: in a URL that does not parse, any part may be the password.
var errBadURL = errors.New("the Redis URL is not valid (it is not shown, since it may hold a password); " +
	"write redis://[USER:PASSWORD@]HOST[:PORT][/DB][?OPTION=VALUE] with options that go-redis knows, " +
	"and percent-encode / ? # % & @ and spaces in a password")

// An endpoint is where the application's keys are. Of the three kinds of
// options, those that the URL can stand for are set.
type endpoint struct {
	name     string // holds no password
	keys     remote.Keyspace
	single   *redis.Options
	cluster  *redis.ClusterOptions
	sentinel *redis.FailoverOptions
}

// endpoint reads the flags, without using the network.
func (o *options) endpoint() (*endpoint, error) {
	keys, err := remote.NewKeyspace(o.prefix)
	if err != nil {
		return nil, err
	}
	text := o.url
	if !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	u, err := url.Parse(text)
	// An unencoded / ? or # in a password makes its start pass for a host and port.
	if err != nil || strings.Contains(text, "#") || strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, errBadURL
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errBadURL
	}
	// Without these, go-redis heeds no deadline of ours, or gives up before it.
	for option, value := range map[string]string{"context_timeout_enabled": "true", "read_timeout": (3 * o.timeout).String()} {
		if !query.Has(option) {
			query.Set(option, value)
		}
	}
	u.RawQuery = query.Encode()

	e := &endpoint{name: u.Host + u.Path, keys: keys}
	var secure []*tls.Config
	if query.Has("master_name") {
		if e.sentinel, err = redis.ParseFailoverURL(u.String()); err != nil {
			return nil, errBadURL
		}
		e.name, secure = fmt.Sprintf("%s (sentinel %s)", e.sentinel.MasterName, e.name), append(secure, e.sentinel.TLSConfig)
		return e, o.configureTLS(secure)
	}
	if e.single, err = redis.ParseURL(u.String()); err == nil {
		secure = append(secure, e.single.TLSConfig)
	}
	// go-redis would ignore a database number here.
	if cluster, err := redis.ParseClusterURL(u.String()); err == nil && strings.Trim(u.Path, "/0") == "" {
		e.cluster, secure = cluster, append(secure, cluster.TLSConfig)
	}
	if secure == nil {
		return nil, errBadURL
	}
	return e, o.configureTLS(secure)
}

func (o *options) configureTLS(configs []*tls.Config) error {
	if o.caCert == "" && o.cert == "" && o.key == "" {
		return nil
	}
	var roots *x509.CertPool
	if o.caCert != "" {
		pem, err := os.ReadFile(o.caCert)
		if err != nil {
			return fmt.Errorf("--cacert: %w", err)
		}
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--cacert: %s holds no PEM certificate", o.caCert)
		}
	}
	var certs []tls.Certificate
	if o.cert != "" || o.key != "" {
		cert, err := tls.LoadX509KeyPair(o.cert, cmp.Or(o.key, o.cert))
		if err != nil {
			return fmt.Errorf("--cert and --key: %w", err)
		}
		certs = append(certs, cert)
	}
	for _, config := range configs {
		if config == nil {
			return errors.New("--cacert, --cert and --key need a rediss:// URL")
		}
		config.RootCAs, config.Certificates = roots, certs
	}
	return nil
}

// dial returns a client of the right kind, once Redis has answered it.
func (e *endpoint) dial(ctx context.Context) (redis.UniversalClient, error) {
	var rdb redis.UniversalClient
	switch {
	case e.sentinel != nil:
		rdb = redis.NewFailoverClient(e.sentinel)
	case e.single != nil:
		rdb = redis.NewClient(e.single)
	default:
		rdb = redis.NewClusterClient(e.cluster)
	}
	about, err := hello(ctx, rdb)
	_, isCluster := rdb.(*redis.ClusterClient)
	switch {
	case err != nil:
	case about["mode"] == "sentinel":
		err = errors.New("this is a sentinel: add ?master_name=NAME to the URL")
	case about["mode"] == "cluster" && !isCluster && e.cluster == nil:
		err = errors.New("this is a Cluster, and the URL has an option that a Cluster does not take")
	case about["mode"] == "cluster" && !isCluster:
		_ = rdb.Close() // it has served its purpose
		return redis.NewClusterClient(e.cluster), nil
	case about["role"] == "replica" && !isCluster:
		err = errors.New("this is a replica: give the primary's address")
	default:
		return rdb, nil
	}
	_ = rdb.Close() // err says more
	return nil, e.unusable(err)
}

// unusable says where an error came from, and its cause if that is the set-up.
func (e *endpoint) unusable(err error) error {
	return fmt.Errorf("cannot use Redis at %s: %w", e.name, cmp.Or(server.Refusal(err), err))
}

// hello asks a server what it is. Unlike INFO, that needs no ACL right.
func hello(ctx context.Context, rdb redis.UniversalClient) (map[string]string, error) {
	reply, err := rdb.Do(ctx, "hello").Result()
	if redis.HasErrorPrefix(err, "unknown command") || redis.HasErrorPrefix(err, "wrong number") {
		return nil, rdb.Ping(ctx).Err() // a proxy, which stands for one server
	}
	about := make(map[string]string)
	switch fields := reply.(type) {
	case map[any]any:
		for name, value := range fields {
			about[fmt.Sprint(name)] = fmt.Sprint(value)
		}
	case []any:
		for i := 0; i < len(fields); i += 2 {
			about[server.Text(fields, i)] = server.Text(fields, i+1)
		}
	}
	return about, err
}
