// Package ratelog keeps a fault that repeats from flooding the log.
package ratelog

import (
	"log/slog"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"golang.org/x/time/rate"
)

const interval = 10 * time.Second

// Logger writes each message at most once every ten seconds.
type Logger struct {
	log   *slog.Logger
	gates *xsync.Map[string, *rate.Sometimes]
}

// New returns a Logger that writes to log, or to slog's default if it is nil.
func New(log *slog.Logger) *Logger {
	if log == nil {
		log = slog.Default()
	}
	return &Logger{log: log, gates: xsync.NewMap[string, *rate.Sometimes]()}
}

// Warn logs msg, which must be a constant, with slog's key-value pairs.
func (l *Logger) Warn(msg string, args ...any) {
	gate, _ := l.gates.LoadOrCompute(msg, func() (*rate.Sometimes, bool) {
		return &rate.Sometimes{Interval: interval}, false
	})
	gate.Do(func() { l.log.Warn("tenantcache: "+msg, args...) })
}
