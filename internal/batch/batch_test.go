package batch_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenantcache/tenantcache/internal/batch"
)

func TestWhatQueuesDuringARoundGoesInTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		q := batch.New(batch.Config[int]{Timeout: time.Minute, Parallel: 1, Send: func(_ context.Context, jobs []int) error {
			sizes = append(sizes, len(jobs))
			time.Sleep(time.Second)
			return nil
		}})
		defer q.Close()
		q.Post(0)
		synctest.Wait()
		for i := range batch.Full + 9 {
			q.Post(i)
		}
		if err := q.Do(t.Context(), 0, 1); err != nil || !slices.Equal(sizes, []int{1, batch.Full, 10}) {
			t.Errorf("rounds of %v, %v", sizes, err)
		}
	})
}

func TestStuckRoundsHoldUpNobodyAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stuck atomic.Int32
		unstick := make(chan struct{})
		q := batch.New(batch.Config[int]{Timeout: time.Second, Parallel: 1, Send: func(context.Context, []int) error {
			stuck.Add(1)
			<-unstick
			return nil
		}})
		defer q.Close()
		for i := range 100 {
			begun := time.Now()
			if err := q.Do(t.Context(), i, 1); !errors.Is(err, batch.ErrTimeout) || time.Since(begun) != time.Second {
				t.Fatalf("%v after %v", err, time.Since(begun))
			}
		}
		if n := stuck.Load(); n < 2 || n > 16 {
			t.Errorf("%d senders are stuck", n)
		}
		close(unstick)
		if err := q.Do(t.Context(), 0, 1); err != nil {
			t.Errorf("after the socket woke up: %v", err)
		}
	})
}
