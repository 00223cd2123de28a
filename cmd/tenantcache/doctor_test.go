package main

import (
	"strings"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

type checked struct{ Check, Level, Detail, Remedy string }

// diagnosed returns doctor's findings by check, and sees that each problem has
// a remedy and that the exit code agrees with them.
func diagnosed(r result) map[string]checked {
	r.t.Helper()
	d := decoded[struct {
		OK       bool
		Findings []checked
	}](r)
	byCheck, failed := make(map[string]checked), false
	for _, f := range d.Findings {
		byCheck[f.Check], failed = f, failed || f.Level == "fail"
		if (f.Level == "ok") != (f.Remedy == "") {
			r.t.Errorf("got %+v", f)
		}
	}
	if d.OK == failed || (r.code != 0) != failed {
		r.t.Errorf("got %v", r)
	}
	return byCheck
}

func (s shell) finds(check, level, says string, flags ...string) {
	s.t.Helper()
	r := s.run(append([]string{"doctor", "--json"}, flags...)...)
	if f := diagnosed(r)[check]; f.Level != level || !strings.Contains(f.Detail+" "+f.Remedy, says) {
		s.t.Errorf("want %s to be %s, with %q, in %v", check, level, says, r)
	}
}

func TestDoctorOnAHealthyServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru")
	d := &deployment{shell: at(t, server.Addr), db: new(fixture.DB)}
	d.finds("leases", "warn", "--prefix")
	d.node = d.start(server.Client(), time.Minute)
	d.warm("acme", 100, "admin")

	r := d.ok("doctor", "--json", "--lease", "1m")
	got := diagnosed(r)
	// The round trip depends on how busy this machine is.
	for _, check := range []string{"connection", "rights", "leases", "version", "eviction", "replicas", "clock"} {
		if got[check].Level != "ok" {
			t.Errorf("want %s to be ok in %v", check, r)
		}
	}
	d.finds("leases", "warn", "--lease 1m0s")
	d.start(server.Client(), 2*time.Minute).Warm("acme", 100, "admin")
	d.finds("leases", "warn", "different leases")
}

func TestDoctorOnEviction(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	sh, rdb := at(t, server.Addr), server.Client()
	for _, c := range []struct{ limit, policy, level, says string }{
		{"0", "volatile-lru", "warn", "no maxmemory"},
		{"64mb", "allkeys-lru", "warn", "raw data"},
		{"64mb", "noeviction", "warn", "volatile-lru"},
		{"1", "noeviction", "fail", "Redis is full"},
	} {
		fixture.Must(t, rdb.Do(t.Context(), "CONFIG", "SET", "maxmemory", c.limit, "maxmemory-policy", c.policy).Err())
		sh.finds("eviction", c.level, c.says)
	}
}

func TestDoctorOnReplicas(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	replica, sh := server.Replica(), at(t, server.Addr)
	sh.finds("replicas", "warn", "WaitForReplicas")
	sh.finds("replicas", "ok", "1 in step", "--wait-for-replicas", "1")
	sh.finds("replicas", "fail", "wait for 2", "--wait-for-replicas", "2", "--timeout", "500ms")
	replica.Pause()
	redistest.Eventually(t, func() bool {
		state := server.Info("slave0")
		return !strings.Contains(state, "lag=0") && !strings.Contains(state, "lag=1")
	})
	sh.finds("replicas", "warn", "0 in step")
}

func TestDoctorOnRights(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	sh := at(t, "redis://ops:hunter2@"+server.Addr)
	for _, c := range []struct{ lacks, check, level, says string }{
		{"resetchannels", "rights", "fail", "&app:tenantcache:*"},
		{"-zmscore", "rights", "fail", "+zmscore"},
		{"-scan", "rights", "warn", "not Purge"},
		{"-info", "identity", "warn", "+info"},
	} {
		setUser(t, server.Client(), "reset", "on", ">hunter2", "~*", "&*", "+@all", c.lacks)
		sh.finds(c.check, c.level, c.says)
	}
}

func TestDoctorOnASlowOrDeadLink(t *testing.T) {
	t.Parallel()
	link := redistest.NewProxy(t, redistest.Start(t).Addr)
	sh := at(t, link.Addr)
	link.Delay(15 * time.Millisecond)
	sh.finds("round trip", "warn", "RedisTimeout", "--lease", "1m")
	sh.finds("round trip", "fail", "raise Config.Lease", "--lease", "100ms")
	link.Cut()
	sh.finds("connection", "fail", link.Addr)
}

// No server here has a wrong clock or an old version.
func TestDoctorOnTheClockAndTheVersion(t *testing.T) {
	t.Parallel()
	for i, c := range []struct {
		got  finding
		want level
	}{
		{checkClock(-10*time.Minute, time.Millisecond), warning},
		{checkClock(2*time.Second, 3*time.Second), fine},
		{checkVersion(info{"redis_version": "6.2.14"}), failure},
		{checkVersion(info{"redis_version": "10.0.1"}), fine},
	} {
		if c.got.Level != c.want || (c.got.Remedy == "") != (c.want == fine) {
			t.Errorf("case %d: got %+v", i, c.got)
		}
	}
}
