package chaos_test

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/tenantcache/tenantcache/cache"
)

const (
	nodeCount = 3
	idCount   = 64
)

// Every tenant has the same ids, and the names are close to each other's keys.
var tenants = [...]cache.Tenant{"t1", "t10", "t1:Roles", "{t1} 租户", "orphaned"}

const (
	// The stormy tenant has most of the bumps, so that the others' entries live
	// long enough for a lost invalidation to show.
	stormy = 0
	// Only writers that are about to be killed change the orphaned tenant, so
	// that no other invalidation covers for theirs.
	orphaned = len(tenants) - 1
)

// A board is the memory that all processes of a run share: the database, what
// has been confirmed about it, and the counts. It outlives a killed node.
type board struct {
	rows [len(tenants)][sourceCount][idCount]row
	// busy is rows that were just written or are being loaded slowly. Readers
	// and writers favour them, since that is where races are.
	busy  [16]atomic.Int32
	loss  loss
	nodes [nodeCount]status

	counts  [countKinds]atomic.Int64
	longest atomic.Int64 // invalidation
}

// A row's whole content is its generation, which each write raises by one.
type row struct {
	generation atomic.Int64
	// confirmed is the last generation whose invalidation has returned nil, and
	// durable the last one of those that Redis cannot have lost.
	confirmed, durable atomic.Int64
}

// A ref names a row.
type ref struct{ tenant, source, id int }

func (r ref) String() string {
	return fmt.Sprintf("row %d of %s of tenant %q", r.id, sourceNames[r.source], tenants[r.tenant])
}

func (r ref) index() int { return (r.tenant*sourceCount+r.source)*idCount + r.id }

func refAt(i int) ref { return ref{i / idCount / sourceCount, i / idCount % sourceCount, i % idCount} }

const rowCount = len(tenants) * sourceCount * idCount

func (b *board) row(r ref) *row { return &b.rows[r.tenant][r.source][r.id] }

// lastAbsent returns the last generation up to g in which the row did not
// exist. Every fourth write deletes it, and the next one brings it back.
func (r ref) lastAbsent(g int64) int64 { return g - (g+int64(r.id))%4 }

// A loss is a server's loss of acknowledged writes. There is one at a time.
type loss struct {
	tenants atomic.Int64 // one bit for each that the server holds
	// risk is odd from the last write that will survive until the server is dead.
	risk   atomic.Int64
	number atomic.Int64 // raised once the server is dead
	heir   atomic.Int64 // the port of the server that takes over
}

func (l *loss) hits(tenant int) bool { return l.tenants.Load()>>tenant&1 == 1 }

// status is what a node and the schedule tell each other.
type status struct {
	started atomic.Bool
	healthy atomic.Int64 // raised each time the node finds itself so
	trouble atomic.Int64 // odd while a fault is aimed at the node
	healed  atomic.Int64 // the number of the last loss whose window has closed
	doomed  atomic.Int32 // one more than the index of the row that it is to die writing
}

type count int

const (
	reads count = iota
	excusedReads
	absentReads
	failedLoads
	confirmedInvalidations
	failedInvalidations
	// The rest come from Cache.Stats.
	memoryHits
	filterHits
	redisHits
	misses
	staleHits
	refreshes
	evictions
	countKinds
)

var countNames = [countKinds]string{
	"reads checked", "excused by a loss", "answered not found", "failed by the loader",
	"invalidations confirmed", "invalidations failed",
	"from memory", "from the key filter", "from Redis", "from the loader",
	"served past expiry", "refreshed ahead", "evicted from memory",
}

// openBoard maps the file at path, creating it if need be.
func openBoard(path string) (_ *board, unmap func() error, err error) {
	const size = int(unsafe.Sizeof(board{}))
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := f.Truncate(int64(size)); err != nil {
		return nil, nil, err
	}
	mem, err := syscall.Mmap(int(f.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, nil, err
	}
	return (*board)(unsafe.Pointer(&mem[0])), func() error { return syscall.Munmap(mem) }, nil
}

func raise(n *atomic.Int64, to int64) {
	for have := n.Load(); have < to && !n.CompareAndSwap(have, to); {
		have = n.Load()
	}
}
