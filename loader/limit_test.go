package loader_test

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenantcache/tenantcache/loader"
)

func TestSlotsAreSharedOutFairly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := loader.NewPool(loader.Config{Shared: 16, Spare: 4, Timeout: time.Hour})
		defer pool.Close(errors.New("closed"), time.Minute)
		group := loader.NewGroup[int, int](pool)

		var mu sync.Mutex
		running := map[string]int{}
		add := func(tenant string, n int) {
			mu.Lock()
			defer mu.Unlock()
			running[tenant] += n
		}
		flood := func(tenant string, loads int) {
			req := &loader.Request[int, int]{
				Context: func(ctx context.Context) context.Context { return ctx },
				Run: func(_ context.Context, calls []*loader.Call[int, int]) {
					add(tenant, 1)
					time.Sleep(time.Second)
					add(tenant, -1)
					calls[0].Finish(0, nil)
				},
			}
			for id := range loads {
				req.Keys = append(req.Keys, loader.Key[int]{Tenant: tenant, ID: id})
			}
			group.Start(t.Context(), req)
		}
		expect := func(want map[string]int) {
			t.Helper()
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			if !maps.Equal(running, want) {
				t.Errorf("running %v, want %v", running, want)
			}
		}

		flood("a", 200)
		expect(map[string]int{"a": 16}) // alone, it has them all
		flood("b", 200)
		expect(map[string]int{"a": 16, "b": 1}) // a newcomer does not wait
		time.Sleep(3500 * time.Millisecond)
		expect(map[string]int{"a": 8, "b": 8})
		flood("c", 1)
		expect(map[string]int{"a": 8, "b": 8, "c": 1})
	})
}
