//go:build !linux

package redistest

import (
	"syscall"
	"time"
)

// Only Linux can end a server when the test process is killed.
func dieWithParent() *syscall.SysProcAttr { return nil }

func sleep(d time.Duration) { time.Sleep(d) }
