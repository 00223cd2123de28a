package invalidation_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
	"github.com/tenantcache/tenantcache/invalidation"
)

// During a deploy, nodes of two releases read each other's announcements. If
// this text has to change, old nodes must still understand the new one.
const (
	goldenHead    = "1700000000000000NODEA 1700000000000001 1700000000000002 NODEB"
	goldenChanges = "version acme PermissionVersion\n"
)

func announcementText(a invalidation.Announcement) string {
	return fmt.Sprintf("%s %016d %016d %s\n%s", a.Epoch, a.Previous, a.Position, a.Origin, a.Changes)
}

func TestAnnouncementTextIsStable(t *testing.T) {
	t.Parallel()
	want := invalidation.Announcement{
		Mark:     invalidation.Mark{Epoch: "1700000000000000NODEA", Position: 1700000000000002},
		Previous: 1700000000000001, Origin: "NODEB", Changes: goldenChanges,
	}
	for _, head := range []string{goldenHead, goldenHead + " words of a later release"} {
		if got, err := invalidation.ParseAnnouncement(head + "\n" + goldenChanges); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", head, got, err, want)
		}
	}
}

// A script writes the announcement, so this takes a server.
func TestPublishedTextIsStable(t *testing.T) {
	t.Parallel()
	const channel = "tenantcache:{control}:0"
	server := redistest.Start(t)
	sub := server.Client().PSubscribe(t.Context(), channel+"*")
	defer sub.Close()
	_, err := sub.Receive(t.Context())
	fixture.Must(t, err)
	heard := sub.Channel(redis.WithChannelSize(10_000))
	await := func(channel, pattern string) {
		t.Helper()
		want := regexp.MustCompile(pattern)
		redistest.Eventually(t, func() bool {
			select {
			case m := <-heard:
				return m.Channel == channel && want.MatchString(m.Payload)
			default:
				return false
			}
		})
	}

	var db fixture.DB
	db.Set("acme", 1, "admin")
	writer, reader := fixture.Start(t, fixture.Config(server.Client()), &db), fixture.Start(t, fixture.Config(server.Client()), &db)
	reader.Warm("acme", 1, "admin")
	fixture.Must(t, writer.Bump(t.Context(), "acme", cache.PermissionVersion))

	from, to := writer.Health().Backends[0].Node, reader.Health().Backends[0].Node
	await(channel, `^\d{16}\w+ \d{16} \d{16} `+from+"\n"+goldenChanges+"$")
	await(channel+":"+from, `^ack `+to+` \d{16}\w+ \d{16}$`)
}

func FuzzAnnouncementRoundTrip(f *testing.F) {
	f.Add("1700000000000000NODEA", int64(1), int64(2), "NODEB", goldenChanges)
	f.Add("e", int64(2), int64(2), "n", "")
	f.Add("e", int64(9007199254740992), int64(9007199254740993), "n", "e 1 2 n\n\n\xff")
	f.Fuzz(func(t *testing.T, epoch string, previous, position int64, origin, changes string) {
		if strings.ContainsAny(epoch+origin, " \n") {
			return // nodes make both of letters and digits
		}
		want := invalidation.Announcement{
			Mark: invalidation.Mark{Epoch: epoch, Position: position}, Previous: previous, Origin: origin, Changes: changes,
		}
		got, err := invalidation.ParseAnnouncement(announcementText(want))
		if advances := position > previous; advances != (err == nil) || advances && got != want {
			t.Fatalf("got %+v, %v from %+v", got, err, want)
		}
	})
}

func FuzzParseAnyAnnouncement(f *testing.F) {
	for _, text := range []string{goldenHead + "\n" + goldenChanges, "", "beat", "e 1 2", "e x 2 n", "e 1 99999999999999999999 n", "   \n"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := invalidation.ParseAnnouncement(text)
		if err != nil {
			return
		}
		if again, err := invalidation.ParseAnnouncement(announcementText(a)); err != nil || again != a || !strings.HasSuffix(text, a.Changes) {
			t.Fatalf("%q gives %+v, but written out and read again %+v, %v", text, a, again, err)
		}
	})
}
