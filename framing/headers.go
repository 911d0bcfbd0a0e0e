package framing

import (
	"encoding/base64"
	"net/textproto"
	"regexp"
	"strings"
	"sync"
)

// Header names, in the canonical form that net/http uses as map keys.
const (
	HeaderVersion = "Mcp-Protocol-Version"
	HeaderSession = "Mcp-Session-Id"
	HeaderMethod  = "Mcp-Method"
	HeaderName    = "Mcp-Name"
	headerParam   = "Mcp-Param-"
)

// A Header is an http.Header.
type Header = map[string][]string

const encodedPrefix, encodedSuffix = "=?base64?", "?="

// EncodeHeader returns text as a header value: itself where that is safe, else in Base64.
func EncodeHeader(text string) string {
	if _, encoded := cutEncoded(text); !encoded && isPlain(text) && text == textproto.TrimString(text) {
		return text
	}
	return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
}

// DecodeHeader reverses EncodeHeader. It reports false for a value that is not allowed.
func DecodeHeader(value string) (string, bool) {
	inner, encoded := cutEncoded(value)
	if !encoded {
		return value, isPlain(value)
	}
	text, err := base64.StdEncoding.DecodeString(inner)
	return string(text), err == nil
}

func cutEncoded(value string) (string, bool) {
	inner, ok := strings.CutPrefix(value, encodedPrefix)
	return strings.TrimSuffix(inner, encodedSuffix), ok && strings.HasSuffix(value, encodedSuffix)
}

func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r > '~' })
}

// Mirror sets the headers that repeat parts of a modern message.
func Mirror(h Header, m Message, tools *ParamIndex) {
	h[HeaderVersion] = []string{EncodeHeader(m.Meta(MetaVersion).Or(`"` + ModernVersion + `"`).Text())}
	h[HeaderMethod] = []string{EncodeHeader(m.method)}
	name, named := m.Name()
	if named {
		h[HeaderName] = []string{EncodeHeader(name)}
	}
	if m.method == CallTool {
		params, _ := tools.lookup(name)
		for _, param := range params {
			if text, ok := param.text(m); ok {
				h[param.header] = []string{EncodeHeader(text)}
			}
		}
	}
}

// CheckMirror returns a HeaderMismatch error unless h agrees with the modern request m.
func CheckMirror(h Header, m Message, tools *ParamIndex) error {
	if err := checkHeader(h, HeaderVersion, m.Meta(MetaVersion).Text(), false); err != nil {
		return err
	}
	if err := checkHeader(h, HeaderMethod, m.method, false); err != nil {
		return err
	}
	name, named := m.Name()
	if !named {
		return nil
	}
	if err := checkHeader(h, HeaderName, name, false); err != nil || m.method != CallTool {
		return err
	}
	params, _ := tools.lookup(name)
	for _, param := range params {
		if err := param.check(h, m); err != nil {
			return err
		}
	}
	return nil
}

func checkHeader(h Header, name, want string, numeric bool) error {
	values := h[name]
	if len(values) != 1 {
		return Errorf(CodeHeaderMismatch, "the request needs exactly one %s header, with the value from its body", name)
	}
	got, ok := DecodeHeader(values[0])
	if numeric {
		got = integerText(got)
	}
	if !ok || got != want {
		return Errorf(CodeHeaderMismatch, "the %s header does not match the request body", name)
	}
	return nil
}

var (
	traceHeaders = [...]struct{ header, meta string }{
		{"Traceparent", "traceparent"}, {"Tracestate", "tracestate"}, {"Baggage", "baggage"},
	}
	traceparentForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-.*)?$`)
	})
)

// TraceToMeta copies W3C trace context from headers into _meta. What is there already wins.
func TraceToMeta(m Message, h Header) Message {
	if m.IsResponse() || m.Get().IsArray() {
		return m
	}
	// A tracestate belongs to its traceparent, so the two cross together or not at all.
	parent := h["Traceparent"]
	traced := len(parent) == 1 && m.Meta("traceparent") == "" && traceparentForm().MatchString(parent[0])
	for _, field := range traceHeaders {
		if values := h[field.header]; len(values) > 0 && m.Meta(field.meta) == "" && (traced || field.meta == "baggage") {
			m = m.WithMeta(field.meta, Quote(strings.Join(values, ",")))
		}
	}
	return m
}

// maxTraceHeader is W3C Baggage's limit. A server could refuse a request with more.
const maxTraceHeader = 8192

// TraceToHeaders copies W3C trace context from _meta into headers.
func TraceToHeaders(h Header, m Message) {
	for _, field := range traceHeaders {
		if value := m.Meta(field.meta).Text(); value != "" && len(value) <= maxTraceHeader && isPlain(value) {
			h[field.header] = []string{value}
		}
	}
}
