package remote

import (
	"embed"

	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/version"
)

//go:embed *.lua
var sources embed.FS

var (
	readScript     = script("read")
	hintScript     = script("jobs", "hint")
	claimScript    = script("jobs", "tags", "claim")
	settleScript   = script("jobs", "settle")
	stampsScript   = script("jobs", "tags", "stamps")
	revokeScript   = script("jobs", "tags", "revoke")
	identityScript = script("identity")
	checkScript    = script("check")
)

func script(names ...string) *server.Script {
	return server.NewScript(version.Lua, sources, names...)
}
