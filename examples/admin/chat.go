package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/bsm/redislock"
	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
)

// The client is scoped, so each tenant has its own key of each name.
const (
	chatQueue = "chat:queue"
	chatLock  = "chat:lock"
)

type message struct {
	ID   string `json:"id"`
	User int64  `json:"user"`
	Text string `json:"text"`
}

// chat queues messages in Redis and saves them in batches. Its methods act for
// the tenant in their context.
type chat struct {
	rdb     *redis.Client
	lockTTL time.Duration
	// save must skip a message whose ID it has saved before.
	save func(context.Context, cache.Tenant, []message) error
}

func (c *chat) send(ctx context.Context, user int64, text string) (message, error) {
	m := message{ID: rand.Text(), User: user, Text: text}
	encoded, err := json.Marshal(m)
	if err != nil {
		return m, err
	}
	return m, c.rdb.RPush(ctx, chatQueue, encoded).Err()
}

func (c *chat) queued(ctx context.Context) (int64, error) {
	return c.rdb.LLen(ctx, chatQueue).Result()
}

// flush saves the head of the queue, unless another node is doing so.
//
// A message leaves the queue only after it is committed, so a saver that dies
// loses none, and the next one's save skips those that it did commit. Messages
// are removed by value, not by position: a saver that outlived its lock would
// otherwise remove newer ones, which nobody has saved.
func (c *chat) flush(ctx context.Context) error {
	if n, err := c.queued(ctx); n == 0 {
		return err
	}
	lock, err := redislock.Obtain(ctx, c.rdb, chatLock, c.lockTTL, nil)
	if errors.Is(err, redislock.ErrNotObtained) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = lock.Release(ctx) }() // if this fails, the lock expires

	batch, err := c.rdb.LRange(ctx, chatQueue, 0, 499).Result()
	if err != nil {
		return err
	}
	messages := make([]message, len(batch))
	for i, encoded := range batch {
		if err := json.Unmarshal([]byte(encoded), &messages[i]); err != nil {
			return err
		}
	}
	if err := c.save(ctx, cache.TenantFrom(ctx), messages); err != nil {
		return err
	}
	_, err = c.rdb.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, encoded := range batch {
			pipe.LRem(ctx, chatQueue, 1, encoded)
		}
		return nil
	})
	return err
}
