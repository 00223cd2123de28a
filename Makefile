# Tools that are not on PATH are installed into .tools/ by scripts/tool.

MODULES  := $(patsubst %/go.mod,%,$(wildcard ./go.mod examples/go.mod bench/go.mod))
FUZZTIME ?= 10s

.PHONY: test test-servers check-install lint chaos guards bench fuzz

# Every module's tests, on real Redis.
test:
	@set -e; \
	REDIS_SERVER=$$(scripts/tool redis-server); export REDIS_SERVER; \
	CHROMIUM=$$(scripts/tool chromium); export CHROMIUM; \
	status=0; \
	for module in $(MODULES); do (set -x; go -C $$module test -race -count=1 -parallel 16 ./...) || status=1; done; \
	exit $$status

# The library's tests again, on Redis 8 and on Valkey.
test-servers:
	@set -e; for server in redis-8 valkey; do \
		REDIS_SERVER=$$(scripts/tool $$server); export REDIS_SERVER; \
		"$$REDIS_SERVER" --version; \
		go test -race -count=1 -parallel 16 ./...; \
	done

# Installs the library and the command as a user would, and runs them.
check-install:
	scripts/check-install

lint:
	@set -e; \
	unformatted=$$(find . -name .tools -prune -o -name '*.go' -exec gofmt -l {} +); \
	if [ -n "$$unformatted" ]; then echo "Run gofmt -w on:"; echo "$$unformatted"; exit 1; fi
	@set -e; \
	linter=$$(scripts/tool golangci-lint); \
	status=0; \
	for module in $(MODULES); do echo "lint $$module"; (cd $$module && "$$linter" run ./...) || status=1; done; \
	exit $$status

# The long run of the fault suite.
chaos:
	@set -e; REDIS_SERVER=$$(scripts/tool redis-server); export REDIS_SERVER; \
	CHAOS=long go test -count=1 -timeout 60m -v ./internal/chaos/

# Takes each guard out of the library, and requires the fault suite to notice.
guards:
	@set -e; REDIS_SERVER=$$(scripts/tool redis-server); export REDIS_SERVER; \
	go run ./scripts/guards $(GUARDS)

bench:
	@set -e; REDIS_SERVER=$$(scripts/tool redis-server); export REDIS_SERVER; \
	go -C bench run .

# Every native fuzz test, for FUZZTIME each.
fuzz:
	@set -e; REDIS_SERVER=$$(scripts/tool redis-server); export REDIS_SERVER; \
	scripts/fuzz $(FUZZTIME) $(MODULES)
