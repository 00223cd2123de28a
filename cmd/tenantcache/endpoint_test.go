package main

import (
	"crypto/tls"
	"encoding/pem"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// everyCommand runs each command once, and checks its effect on the node.
func (d *deployment) everyCommand(flags ...string) {
	d.t.Helper()
	ok := func(args ...string) result {
		d.t.Helper()
		return d.ok(append(args, flags...)...).omits("hunter")
	}
	w := d.watch(flags...)
	ok("doctor").says("ok rights", "clock", "eviction")
	ok("inspect", "acme", "UserRoles", "100").says("State valid", `"admin"`)
	ok("invalidate", "acme", "UserRoles", "100")
	d.node.Want("acme", 100, "new")
	d.node.Want("acme", 101, "guest")
	ok("bump", "acme")
	d.node.Want("acme", 101, "new")
	ok("nodes").says(d.node.Health().Backends[0].Node)
	w.await("version PermissionVersion")
	ok("purge", "acme", "--yes").says("Purged")
	ok("inspect", "acme").says("has no keys")
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	d := deployOn(t, s.Client(), "redis://"+s.Addr+"?master_name="+redistest.MasterName)
	d.everyCommand("--wait-for-replicas", "1")
	d.run("bump", "acme", "--redis", s.Addr).exits(exitFailed).says("master_name")
	d.run("bump", "acme", "--redis", s.Replica().Addr).exits(exitFailed).says("this is a replica")
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t)
	addrs := c.Addrs()
	d := deployOn(t, c.Client(), "redis://"+addrs[0])
	d.ok("doctor", "--redis", "redis://"+addrs[1]+"?addr="+addrs[2]).says(addrs...)

	// The remedy for missing rights must be enough on a Cluster too.
	setUsers := func(rules ...string) {
		for _, primary := range c.Primaries() {
			setUser(t, primary.Client(), rules...)
		}
	}
	setUsers("on", ">hunter2")
	d.shell = at(t, "redis://ops:hunter2@"+addrs[0])
	setUsers(d.missingRights()...)
	d.everyCommand()
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := redistest.StartTLS(t)
	conn, err := tls.Dial("tcp", server.Addr, server.TLS)
	fixture.Must(t, err)
	defer conn.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	cert := &pem.Block{Type: "CERTIFICATE", Bytes: conn.ConnectionState().PeerCertificates[0].Raw}
	fixture.Must(t, os.WriteFile(ca, pem.EncodeToMemory(cert), 0o600))

	d := deployOn(t, server.Client(), "rediss://"+server.Addr)
	d.run("bump", "acme").exits(exitFailed).says("certificate")
	d.run("bump", "acme", "--redis", server.Addr, "--cacert", ca).exits(exitUsage).says("rediss://")
	d.everyCommand("--cacert", ca)

	// The server's own certificate and key serve as a client's.
	rdb := server.Client()
	own := rdb.ConfigGet(t.Context(), "tls-key-file").Val()["tls-key-file"]
	fixture.Must(t, rdb.Do(t.Context(), "CONFIG", "SET", "tls-ca-cert-file", ca, "tls-auth-clients", "yes").Err())
	d.run("inspect", "acme", "--cacert", ca).exits(exitFailed)
	d.ok("inspect", "acme", "--cacert", ca, "--cert", own)
}

func setUser(t *testing.T, rdb *redis.Client, rules ...string) {
	t.Helper()
	args := []any{"ACL", "SETUSER", "ops"}
	for _, rule := range rules {
		args = append(args, rule)
	}
	fixture.Must(t, rdb.Do(t.Context(), args...).Err())
}

// missingRights returns the ACL rules of doctor's remedy.
func (s shell) missingRights() []string {
	s.t.Helper()
	r := s.run("doctor", "--json").exits(exitFailed).omits("hunter")
	rules, isCommand := strings.CutPrefix(diagnosed(r)["rights"].Remedy, "ACL SETUSER <user> ")
	if !isCommand {
		s.t.Fatalf("want an ACL command in %v", r)
	}
	return strings.Fields(rules)
}

func TestAnACLUserWithJustTheRightsThatDoctorNames(t *testing.T) {
	t.Parallel()
	const password = "hunter/2?#@ %&"
	server := redistest.Start(t)
	setUser(t, server.Client(), "on", ">"+password, "+select")
	address := (&url.URL{Scheme: "redis", User: url.UserPassword("ops", password), Host: server.Addr, Path: "/2"}).String()

	sh := at(t, address)
	sh.run("bump", "acme").exits(exitFailed).says("ACL").omits("hunter")
	setUser(t, server.Client(), sh.missingRights()...)

	deployOn(t, server.Client(func(o *redis.Options) { o.Username, o.Password, o.DB = "ops", password, 2 }), address).everyCommand()
}

func TestNoPasswordIsPrinted(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t, "--requirepass", "right").Addr
	_, port, _ := strings.Cut(addr, ":")
	for _, address := range []string{
		"redis://:hunter%zz@" + addr,
		"redis://ops:hunter/2@" + addr,
		"redis://ops:hunter 2@" + addr,
		// These parse, with the password's start as the port.
		"redis://127.0.0.1:" + port + "/hunter@" + addr,
		"redis://127.0.0.1:" + port + "?hunter@" + addr,
		"redis://127.0.0.1:" + port + "#hunter@" + addr,
		"http://:hunter@" + addr,
		"redis://:hunter@" + addr + "/x",
		"redis://" + addr + "?master_name=m&password=a&hunter",
	} {
		at(t, address).run("doctor", "--json").exits(exitUsage).says("not valid").omits("hunter")
	}

	wrong := "redis://:hunter@" + addr
	sh := at(t, wrong)
	sh.run("bump", "acme").exits(exitFailed).says("wrong user name or password").omits("hunter")
	sh.run("doctor").exits(exitFailed).says("wrong user name or password", "Remedy").omits("hunter")
	sh.ok("--help").omits("hunter")
	for _, args := range [][]string{{wrong}, {"nodes", wrong}, {"purge", wrong, "--yes"}, {"nodes", "-redis=" + wrong}, {"nodes", "--lease", wrong}} {
		sh.run(args...).exits(exitUsage).omits("hunter")
	}

	// A server that does not know AUTH repeats its arguments.
	echoing := redistest.Start(t, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "")
	at(t, "redis://:hunter@"+echoing.Addr).run("nodes").exits(exitFailed).omits("hunter")
}
