package e2e

import (
	"testing"

	"mcp-bridge/testdata/kit"
)

var traceContext = map[string]string{
	"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
	"tracestate":  "a=1,b=2",
	"baggage":     "user=alice,tier=gold",
}

func TestTraceHeadersEnterMeta(t *testing.T) {
	t.Parallel()
	kit.Only(t, "serve", func(t *testing.T, s kit.Setup) {
		c := kit.Start(t, s).Client()
		for name, value := range traceContext {
			c.Header.Set(name, value)
		}
		meta := c.Tool("echo", "{}").Structured("_meta")
		for name, value := range traceContext {
			kit.Equal(t, name, meta.Get(name).Str(), value)
		}
		const own = "00-11111111111111111111111111111111-2222222222222222-00"
		meta = c.Call("tools/call", `{"name":"echo","_meta":{"traceparent":"`+own+`"}}`).Structured("_meta")
		kit.Equal(t, "traceparent that was in _meta", meta.Get("traceparent").Str(), own)
	})
}

func TestTraceMetaBecomesHeaders(t *testing.T) {
	t.Parallel()
	kit.Only(t, "connect", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c, meta := b.Client(), "{}"
		for name, value := range traceContext {
			meta = kit.With(meta, kit.Quote(name)+":"+kit.Quote(value))
		}
		kit.Succeeded(t, c.Call("tools/call", `{"name":"echo","_meta":`+meta+`}`))
		kit.Succeeded(t, c.Call("tools/call", `{"name":"echo","_meta":{"baggage":"a=b\r\nX-Injected: 1"}}`))
		calls := b.Journal.Received("tools/call")
		for name, value := range traceContext {
			kit.Equal(t, "header "+name, calls[0].Header.Get(name), value)
			kit.Equal(t, "_meta "+name, calls[0].Message.Get("params", "_meta", name).Str(), value)
		}
		kit.Equal(t, "header from an earlier call", calls[1].Header.Get("traceparent"), "")
		kit.Equal(t, "header from a line break", calls[1].Header.Get("X-Injected"), "")
	})
}

func TestMalformedTraceHeadersStayOut(t *testing.T) {
	t.Parallel()
	c := kit.Start(t, modernServe).Client()
	for _, header := range [][2]string{
		{"traceparent", "nonsense"},
		{"traceparent", "ff-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
		{"traceparent", "00-00000000000000000000000000000000-b7ad6b7169203331-01"},
		{"traceparent", "00-0af7651916cd43dd8448eb211c80319c-0000000000000000-01"},
		{"tracestate", "no pairs here"},
		{"baggage", "no pairs here"},
		{"baggage", `a="b\"`},
	} {
		c.Header.Set("traceparent", traceContext["traceparent"])
		c.Header.Set(header[0], header[1])
		kit.Equal(t, header[1], kit.Succeeded(t, c.Tool("echo", "{}")).Get("structuredContent", "_meta", header[0]), "")
	}
}
