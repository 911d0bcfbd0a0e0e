package framing

import "strings"

// maxTraceValue is W3C Baggage's limit. A server could refuse a request with more.
const maxTraceValue = 8192

var traceFields = [...]struct{ header, meta string }{
	{"Traceparent", "traceparent"}, {"Tracestate", "tracestate"}, {"Baggage", "baggage"},
}

// TraceToMeta copies valid W3C trace context from headers into _meta. A value already in _meta is kept.
func TraceToMeta(m Message, h Header) Message {
	// A tracestate belongs to its traceparent, so it is copied only if the traceparent is.
	parent := h["Traceparent"]
	traced := len(parent) == 1 && m.Meta("traceparent") == "" && isTraceparent(parent[0])
	for _, field := range traceFields {
		value := strings.Join(h[field.header], ",")
		if value == "" || !traced && field.meta != "baggage" || !fitsHeader(value) || field.meta != "traceparent" && !isKeyList(value) {
			continue
		}
		if field.meta == "baggage" && strings.ContainsAny(value, `"\`) {
			continue
		}
		if !m.IsResponse() && m.Meta(field.meta) == "" && !m.Get().IsArray() {
			m = m.WithMeta(field.meta, Quote(value))
		}
	}
	return m
}

// TraceToHeaders copies W3C trace context from _meta into headers.
func TraceToHeaders(h Header, m Message) {
	for _, field := range traceFields {
		if value := m.Meta(field.meta).Text(); value != "" && fitsHeader(value) {
			h[field.header] = []string{value}
		}
	}
}

func fitsHeader(value string) bool { return len(value) <= maxTraceValue && isPlain(value) }

// isTraceparent checks the form version-trace-parent-flags. Only a version after 00 may have more fields.
func isTraceparent(value string) bool {
	parts := strings.Split(value, "-")
	if len(parts) < 4 || parts[0] == "ff" || parts[0] == "00" && len(parts) > 4 {
		return false
	}
	for i, size := range [...]int{2, 32, 16, 2} {
		if len(parts[i]) != size || strings.Trim(parts[i], "0123456789abcdef") != "" || size > 2 && strings.Trim(parts[i], "0") == "" {
			return false
		}
	}
	return true
}

// isKeyList checks the shape that tracestate and baggage share: key=value, with commas between.
func isKeyList(value string) bool {
	for member := range strings.SplitSeq(value, ",") {
		key, _, paired := strings.Cut(member, "=")
		key = strings.TrimSpace(key)
		if paired == (key == "") || strings.ContainsAny(key, " \t\"") {
			return false
		}
	}
	return true
}
