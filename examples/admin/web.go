package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tenantcache/tenantcache/cache"
)

// Limits on what a request may hold, in bytes.
const (
	maxName = 256
	maxBody = 16 << 10
)

//go:embed page
var page embed.FS

func pageFile(name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/"+name) })
}

// protect keeps other sites that the browser has open away from the demo.
func protect(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if err := errors.Join(origins.Check(r), checkHost(r)); err != nil {
			reply(w, nil, refuse(http.StatusForbidden, "%v", err))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// checkHost stops a site that points its own name at loopback, and so would
// pass for the same origin.
func checkHost(r *http.Request) error {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	host := (&url.URL{Host: r.Host}).Hostname()
	if local != nil && local.IP.IsLoopback() && !strings.EqualFold(host, "localhost") && net.ParseIP(host) == nil {
		return errors.New("on loopback, the host must be localhost or an IP address")
	}
	return nil
}

// An endpoint gives a value to send as JSON.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	value, err := e(r)
	reply(w, value, err)
}

// A refusal is an error with a status, and a text that the client may see.
type refusal struct {
	status int
	Text   string `json:"error"`
}

func (r *refusal) Error() string { return r.Text }

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// needsRedis explains the failure of a step that has no loader to fall back on.
func needsRedis(err error) error {
	if err != nil {
		return refuse(http.StatusServiceUnavailable, "this needs Redis: %v", err)
	}
	return nil
}

func explain(err error) *refusal {
	if known, ok := errors.AsType[*refusal](err); ok {
		return known
	}
	switch {
	case errors.Is(err, cache.ErrNotFound):
		return refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, cache.ErrUpdateNotRun):
		return refuse(http.StatusServiceUnavailable, "nothing was changed: %v", err)
	case !errors.Is(err, context.Canceled): // which means that the client has gone
		slog.Error("request failed", "error", err)
	}
	return refuse(http.StatusInternalServerError, "internal error; see the log")
}

func reply(w http.ResponseWriter, value any, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		refused := explain(err)
		w.WriteHeader(refused.status)
		value = refused
	}
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}

func userID(r *http.Request) (int64, error) {
	user, err := strconv.ParseInt(r.PathValue("user"), 10, 64)
	if err != nil {
		return 0, refuse(http.StatusBadRequest, "the user id must be a 64-bit integer")
	}
	return user, nil
}

func checkPath(r *http.Request, wildcard string) error {
	if name := r.PathValue(wildcard); len(name) > maxName || !utf8.ValidString(name) {
		return refuse(http.StatusBadRequest, "the %s must be UTF-8 of at most %d bytes", wildcard, maxName)
	}
	return nil
}

// bodyText reads the body that every write takes: {"text": "..."}.
func bodyText(r *http.Request) (string, error) {
	raw, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return "", refuse(http.StatusRequestEntityTooLarge, "the body may hold at most %d bytes", maxBody)
	}
	var body struct {
		Text string `json:"text"`
	}
	if err != nil || !utf8.Valid(raw) || json.Unmarshal(raw, &body) != nil || strings.TrimSpace(body.Text) == "" {
		return "", refuse(http.StatusBadRequest, `the body must be UTF-8 JSON with a text that is not blank: {"text": "..."}`)
	}
	return body.Text, nil
}
