package redistest

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

const howToInstall = `install one with any of
	sudo apt-get install redis-server
	brew install redis
	micromamba create -y -p .tools/redis -c conda-forge redis-server
and put it on PATH or name it in REDIS_SERVER; "make test" does this where it can`

// process is one run of a server.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	ready  chan struct{}

	mu  sync.Mutex
	log []byte // what it printed before it was ready
}

// launch returns once the server's own log says that it is ready. An answer
// on its port would not do: that could come from a server that won the port.
func launch(dir string, args []string) (*process, error) {
	binary, err := exec.LookPath(cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"))
	if err != nil {
		return nil, fmt.Errorf("the tests need a Redis server: %w; %s", err, howToInstall)
	}
	p := &process{
		cmd:    exec.Command(binary, append(args, "--dir", dir)...),
		exited: make(chan struct{}),
		ready:  make(chan struct{}),
	}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	p.cmd.SysProcAttr = dieWithParent()
	p.cmd.WaitDelay = time.Second // a child saving a snapshot holds the pipe
	started := make(chan error)
	go func() {
		// The parent that the server dies with is this thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	select {
	case <-p.ready:
		return p, nil
	case <-p.exited:
	case <-time.After(patience):
		p.kill()
	}
	return nil, fmt.Errorf("%v did not start:\n%s", p.cmd, p.log)
}

// Write takes the server's log.
func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !closed(p.ready) {
		p.log = append(p.log, b...)
		if bytes.Contains(p.log, []byte("Ready to accept")) || bytes.Contains(p.log, []byte("Sentinel ID is")) {
			close(p.ready)
		}
	}
	return len(b), nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
