package local

import "math/rand/v2"

// ristretto keeps what is read most often, so a tenant that reads a large set
// often enough would push everyone else out. Hence one rule on top of it:
// while a tenant holds over a third of the memory, a clearly smaller tenant
// loses no entry, and the large one pays for its seat.

func (t *Tier[S]) noteSize(tenant *Tenant[S]) {
	if largest := t.largest.Load(); largest == nil || tenant.Usage.Bytes.Load() > largest.Usage.Bytes.Load() {
		t.largest.Store(tenant)
	}
}

// hog returns the tenant that should lose an entry in place of e, or nil.
func (t *Tier[S]) hog(e *Entry[S]) *Tenant[S] {
	largest := t.largest.Load()
	if largest == nil {
		return nil
	}
	held := largest.Usage.Bytes.Load()
	if held > t.room()/3 && e.Tenant.Usage.Bytes.Load() < held/4*3 {
		return largest
	}
	return nil
}

// unseat is called on ristretto's goroutine, which must not wait for itself,
// when an entry is refused a seat or loses it.
func (t *Tier[S]) unseat(hash uint64) {
	if e := t.index.find(hash); e != nil && (t.hog(e) != nil || e.secondChance()) {
		select {
		case t.unseated <- hash:
			return
		default:
		}
	}
	evicted(t.unlink(hash))
}

// secondChance spares an entry that is plainly in use. ristretto picks victims
// from a sample of five, by counts that it drops when it is busy.
func (e *Entry[S]) secondChance() bool {
	hits := e.hits.Load()
	e.hits.Store(hits / 2)
	return hits >= 2
}

// reseat asks for a seat again, making room at the hog's cost if there is one.
func (t *Tier[S]) reseat(hash uint64) {
	e := t.index.find(hash)
	if e == nil {
		return
	}
	hog := t.hog(e)
	for freed := int32(0); hog != nil && freed < e.cost; {
		victim := t.coldest(hog)
		if victim == nil {
			evicted(t.unlink(hash))
			return
		}
		t.Remove(victim)
		evicted(victim)
		freed += victim.cost
	}
	t.withSeats(func(s *seats) { t.seat(s, e) })
}

// coldest returns the least used of a few of the tenant's entries.
func (t *Tier[S]) coldest(tenant *Tenant[S]) (victim *Entry[S]) {
	left := 5
	for e := range t.index.scan(rand.Uint64(), 1) {
		if e.Tenant != tenant {
			continue
		}
		if victim == nil || e.hits.Load() < victim.hits.Load() {
			victim = e
		}
		if left--; left == 0 {
			break
		}
	}
	return victim
}

func evicted[S any](e *Entry[S]) {
	if e != nil {
		e.Table.Evictions.Add(1)
		e.Tenant.Usage.Evictions.Add(1)
	}
}
