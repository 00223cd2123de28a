package invalidation

import (
	"embed"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/tenantcache/tenantcache/internal/server"
)

//go:embed *.lua
var sources embed.FS

var (
	announceScript = server.NewScript("", sources, "record", "announce")
	renewScript    = server.NewScript("", sources, "record", "renew")
	intendScript   = server.NewScript("", sources, "intend")
	leasesScript   = server.NewScript("", sources, "leases")
	checkScript    = server.NewScript("", sources, "check")
)

// Mark is a place in the order of announcements. Positions grow within an
// epoch, and say nothing across epochs.
type Mark struct {
	Epoch    string
	Position int64
}

func (m Mark) covers(other Mark) bool { return m.Epoch == other.Epoch && m.Position >= other.Position }

// Announcement is one message of the channel and of the log.
type Announcement struct {
	Mark
	Previous int64  // the position before this one
	Origin   string // the node that waits for acknowledgements
	Changes  string // for version.Parse
}

// ParseAnnouncement reads "EPOCH PREVIOUS POSITION ORIGIN\nCHANGES". Further
// words on the first line are left for later releases.
func ParseAnnouncement(text string) (a Announcement, err error) {
	head, changes, _ := strings.Cut(text, "\n")
	words := strings.Split(head, " ")
	if len(words) < 4 {
		return a, errors.New("not an announcement")
	}
	a.Epoch, a.Origin, a.Changes = words[0], words[3], changes
	if a.Previous, err = strconv.ParseInt(words[1], 10, 64); err == nil {
		a.Position, err = strconv.ParseInt(words[2], 10, 64)
	}
	if err == nil && a.Position <= a.Previous {
		err = errors.New("the announcement's position goes back")
	}
	return a, err
}

func formatAck(node string, m Mark) string {
	return "ack " + node + " " + m.Epoch + " " + strconv.FormatInt(m.Position, 10)
}

func parseAck(text string) (node string, m Mark, ok bool) {
	words := strings.Split(text, " ")
	if len(words) < 4 || words[0] != "ack" {
		return "", m, false
	}
	return words[1], Mark{Epoch: words[2], Position: number(words[3])}, true
}

// Record is the control record at one moment.
type Record struct {
	Mark
	// Longest is the longest lease that a node holds, or may still hold from an
	// earlier record.
	Longest time.Duration
	// Age is the time since the epoch began.
	Age     time.Duration
	Holders []Holder

	now int64 // on Redis's clock, in microseconds
}

// Holder is a node with a live lease.
type Holder struct {
	Node, Name  string
	Lease, Left time.Duration
	// Applied is the position that it reported with its last renewal.
	Applied int64
}

// parseRecord reads the start of a reply: Redis's time, then the hash's fields.
func parseRecord(reply []any) Record {
	r := Record{now: server.Number(reply, 0)}
	fields := server.List(reply, 1)
	for i := 0; i < len(fields); i += 2 {
		field, value := server.Text(fields, i), server.Text(fields, i+1)
		switch field {
		case "epoch":
			r.Epoch = value
		case "position":
			r.Position = number(value)
		case "longest":
			r.Longest = micros(number(value))
		case "born":
			r.Age = max(0, micros(r.now-number(value)))
		}
		node, isLease := strings.CutPrefix(field, "node:")
		if !isLease {
			continue
		}
		if words := strings.SplitN(value, " ", 4); len(words) == 4 && number(words[0]) > r.now {
			h := Holder{Node: node, Lease: micros(number(words[1])), Applied: number(words[2]), Name: words[3]}
			h.Left = min(h.Lease, micros(number(words[0])-r.now)) // the clock may have gone back
			r.Holders = append(r.Holders, h)
		}
	}
	return r
}

func number(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64)
	return n
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
