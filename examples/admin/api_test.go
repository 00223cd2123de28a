package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// demo is a running app and a client of its API.
type demo struct {
	*app
	t   *testing.T
	url string
}

// startDemo uses server, or the embedded one if that is nil.
func startDemo(t *testing.T, server *redistest.Server, lease time.Duration) *demo {
	t.Helper()
	var opt *redis.Options
	if server != nil {
		opt = &redis.Options{Addr: server.Addr}
	}
	a, err := start(t.Context(), opt, lease)
	fixture.Must(t, err)
	web := httptest.NewServer(a.handler())
	t.Cleanup(func() {
		web.Close()
		fixture.Must(t, a.close())
	})
	return &demo{a, t, web.URL}
}

// send makes a request such as "GET 1/tenants/acme/chat", below /api/nodes.
func (d *demo) send(request, body string, changes ...func(*http.Request)) (status int, header http.Header, reply string) {
	d.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(d.t.Context(), method, strings.TrimSuffix(d.url+"/api/nodes/"+path, "/"), strings.NewReader(body))
	fixture.Must(d.t, err)
	for _, change := range changes {
		change(r)
	}
	response, err := http.DefaultClient.Do(r)
	fixture.Must(d.t, err)
	defer response.Body.Close()
	raw, err := io.ReadAll(response.Body)
	fixture.Must(d.t, err)
	return response.StatusCode, response.Header, string(raw)
}

// call is send of a request that must succeed. It repeats one that Redis was
// too slow for, as it can be on a busy machine.
func call[V any](d *demo, request, body string) (value V) {
	d.t.Helper()
	var status int
	var reply string
	redistest.Eventually(d.t, func() bool {
		status, _, reply = d.send(request, body)
		return status != http.StatusServiceUnavailable && !strings.Contains(reply, `"confirmed":false`)
	})
	if status != http.StatusOK {
		d.t.Fatalf("%s: %d %s", request, status, reply)
	}
	fixture.Must(d.t, json.Unmarshal([]byte(reply), &value))
	return value
}

const (
	allMenus     = "[{Finance [Invoices Payroll]} {System [Audit log Roles Users]} {Work [Customers Orders]}]"
	withoutAdmin = "[{Finance [Invoices Payroll]} {Work [Customers Orders]}]"
)

func (d *demo) wantMenus(node int, tenant, want string) cache.Source {
	d.t.Helper()
	got := call[answer[[]section]](d, fmt.Sprintf("GET %d/tenants/%s/users/100/menus", node, tenant), "")
	if fmt.Sprint(got.Value) != want {
		d.t.Fatalf("node %d, %s: got %+v, want %s", node, tenant, got, want)
	}
	return got.Source
}

// warm checks user 100's menus on every node, until they come from memory.
func (d *demo) warm(tenant, want string) {
	d.t.Helper()
	for i := range d.nodes {
		redistest.Eventually(d.t, func() bool { return d.wantMenus(i+1, tenant, want) == cache.FromMemory })
	}
}

func onBothServers(t *testing.T, test func(*testing.T, *demo)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { t.Parallel(); test(t, startDemo(t, nil, time.Second)) })
	t.Run("real", func(t *testing.T) { t.Parallel(); test(t, startDemo(t, redistest.Start(t), time.Second)) })
}

func TestRevokeAndGrant(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *demo) {
		const globex = "[{Work [Experiments Samples]}]"
		d.warm("acme", allMenus)
		d.warm("globex", globex)
		call[receipt](d, "DELETE 1/tenants/acme/users/100/roles/admin", "")
		d.warm("acme", withoutAdmin)
		if got := call[answer[[]role]](d, "GET 3/tenants/acme/users/100/roles", ""); fmt.Sprint(got.Value) != "[{finance Finance} {staff Staff}]" {
			t.Errorf("roles are %v", got.Value)
		}
		for range 2 {
			call[receipt](d, "PUT 2/tenants/acme/users/100/roles/admin", "")
		}
		d.warm("acme", allMenus)
		d.warm("globex", globex)
		if _, header, _ := d.send("GET 1/tenants/acme/users/100/menus", ""); header.Get("X-Cache-Mode") != "CACHE" {
			t.Errorf("header is %v", header)
		}
	})
}

func TestNodeThatIsCutOff(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *demo) {
		d.warm("acme", allMenus)
		call[[]nodeStatus](d, "POST 3/cut", "")
		call[receipt](d, "DELETE 1/tenants/acme/users/100/roles/admin", "")
		if status := call[[]nodeStatus](d, "GET ", "")[2]; status.Leased || !status.Cut {
			t.Errorf("the revocation returned while node 3 was %+v", status)
		}
		if source := d.wantMenus(3, "acme", withoutAdmin); source != cache.FromLoader {
			t.Errorf("node 3 answered from %s", source)
		}
		for _, request := range []string{"PUT 3/tenants/acme/users/100/roles/admin", "POST 3/tenants/acme/users/100/chat"} {
			if status, _, reply := d.send(request, `{"text":"x"}`); status != http.StatusServiceUnavailable {
				t.Errorf("%s: %d %s", request, status, reply)
			}
		}
		call[[]nodeStatus](d, "POST 3/reconnect", "")
		d.warm("acme", withoutAdmin)
	})
}

func TestEntriesOfAnotherRunAreNotServed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	first := startDemo(t, server, time.Second)
	call[receipt](first, "DELETE 1/tenants/acme/users/100/roles/admin", "")
	first.warm("acme", withoutAdmin)
	startDemo(t, server, time.Second).warm("acme", allMenus)
}

func TestConfigAndDictionaries(t *testing.T) {
	t.Parallel()
	d := startDemo(t, nil, time.Second)
	want := func(path, value string) {
		t.Helper()
		if got := call[answer[any]](d, "GET 2/tenants/"+path, ""); fmt.Sprint(got.Value) != value {
			t.Errorf("%s is %v, want %s", path, got.Value, value)
		}
	}
	want("acme/config/currency", "USD")
	call[receipt](d, "PUT 1/tenants/acme/config/currency", `{"text":"円"}`)
	want("acme/config/currency", "円")
	want("nord/config/currency", "DKK")

	odd := "acme/dictionaries/" + url.PathEscape(`a/b {c}: 状態'`)
	if status, _, _ := d.send("GET 2/tenants/"+odd, ""); status != http.StatusNotFound {
		t.Errorf("an absent dictionary gives %d", status)
	}
	call[receipt](d, "PUT 1/tenants/"+odd+"/new", `{"text":"New"}`)
	want(odd, "[map[id:new name:New]]")
}

func TestBadRequests(t *testing.T) {
	t.Parallel()
	d := startDemo(t, nil, time.Second)
	const acme, text = "1/tenants/acme", `{"text":"x"}`
	for _, test := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"GET 4/tenants/acme/chat", "", 404, "no such node"},
		{"POST x/cut", "", 404, "no such node"},
		{"GET 1/tenants/ACME/chat", "", 404, "no such tenant"},
		{"GET " + acme + "/users/alice/menus", "", 400, "integer"},
		{"GET " + acme + "/users/99999999999999999999/roles", "", 400, "integer"},
		{"GET 1/tenants/globex/users/102/menus", "", 404, "user 102"},
		{"PUT " + acme + "/users/7/roles/admin", "", 404, "user 7"},
		{"DELETE " + acme + "/users/100/roles/admni", "", 404, "admni"},
		{"POST " + acme + "/users/100/roles/admin", "", 405, "Method"},
		{"GET " + acme + "/config/colour", "", 404, "colour"},
		{"GET " + acme + "/config/%ff", "", 400, "UTF-8"},
		{"PUT " + acme + "/dictionaries/status/" + strings.Repeat("x", maxName+1), text, 400, "code"},
		{"PUT " + acme + "/config/currency", "CHF", 400, "JSON"},
		{"PUT " + acme + "/config/currency", `{"value":"CHF"}`, 400, "text"},
		{"POST " + acme + "/users/100/chat", `{"text":" \n"}`, 400, "blank"},
		{"POST " + acme + "/users/100/chat", "{\"text\":\"\xff\"}", 400, "UTF-8"},
		{"POST " + acme + "/users/100/chat", text + text, 400, "JSON"},
		{"POST " + acme + "/users/100/chat", strings.Repeat(" ", maxBody) + text, 413, "at most"},
		{"POST " + acme + "/users/7/chat", text, 404, "user 7"},
		{"PUT " + acme + "/users/7/online", "", 404, "user 7"},
	} {
		var status int
		var reply string
		redistest.Eventually(t, func() bool {
			status, _, reply = d.send(test.request, test.body)
			return status != http.StatusServiceUnavailable
		})
		if status != test.status || !strings.Contains(reply, test.says) {
			t.Errorf("%s: got %d %s, want %d and %q", test.request, status, reply, test.status, test.says)
		}
	}
}

func TestOtherSitesChangeNothing(t *testing.T) {
	t.Parallel()
	d := startDemo(t, nil, time.Second)
	for name, change := range map[string]func(*http.Request){
		"fetch metadata": func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") },
		"origin":         func(r *http.Request) { r.Header.Set("Origin", "https://other.example") },
		"host":           func(r *http.Request) { r.Host = "other.example" },
	} {
		for _, request := range []string{"DELETE 1/tenants/acme/users/100/roles/admin", "POST 1/cut"} {
			if status, _, reply := d.send(request, "", change); status != http.StatusForbidden {
				t.Errorf("%s with a foreign %s: %d %s", request, name, status, reply)
			}
		}
	}
	d.warm("acme", allMenus)
}

func TestChatAndOnline(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *demo) {
		sent := call[message](d, "POST 1/tenants/acme/users/100/chat", `{"text":"你好\r\n\"<b>\u0000!"}`)
		redistest.Eventually(t, func() bool {
			got := call[chatLog](d, "GET 2/tenants/acme/chat", "")
			return got.Queued == 0 && slices.Equal(got.Saved, []message{{sent.ID, 100, "你好\r\n\"<b>\x00!"}})
		})
		for _, path := range []string{"chat", "online"} {
			if _, _, reply := d.send("GET 2/tenants/globex/"+path, ""); !strings.Contains(reply, ":[]") {
				t.Errorf("globex's %s is %s", path, reply)
			}
		}

		for _, who := range []string{"acme/users/101", "acme/users/100", "acme/users/100", "globex/users/100"} {
			call[presence](d, "PUT 1/tenants/"+who+"/online", "")
		}
		for tenant, want := range map[string]string{"acme": "{[100 101] 3}", "globex": "{[100] 3}", "nord": "{[] 3}"} {
			if got := call[presence](d, "GET 3/tenants/"+tenant+"/online", ""); fmt.Sprint(got) != want {
				t.Errorf("%s: got %v, want %s", tenant, got, want)
			}
		}
		later, err := whoIsOnline(cache.WithTenant(t.Context(), "acme"), d.nodes[0].raw, time.Now().Add(onlineFor+time.Second))
		if err != nil || len(later.Users) != 0 || later.Everyone != 0 {
			t.Errorf("later: %v, %v", later, err)
		}
	})
}
