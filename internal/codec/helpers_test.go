package codec_test

import (
	"testing"

	"github.com/tenantcache/tenantcache/internal/codec"
)

func codecFor[V any](t testing.TB) *codec.Codec[V] {
	t.Helper()
	c, err := codec.For[V]()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func encode[V any](t testing.TB, c *codec.Codec[V], v V) string {
	t.Helper()
	data, err := c.Encode(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func decode[V any](t testing.TB, c *codec.Codec[V], data string) V {
	t.Helper()
	v, err := c.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return v
}
