package framing

import (
	"encoding/base64"
	"net/textproto"
	"strings"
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
func Mirror(h Header, m Message, index *ParamIndex) {
	h[HeaderVersion] = []string{EncodeHeader(m.Meta(MetaVersion).Or(`"` + ModernVersion + `"`).Text())}
	h[HeaderMethod] = []string{EncodeHeader(m.Method())}
	if name, named := mirroredName(m); named {
		h[HeaderName] = []string{EncodeHeader(name)}
	}
	params, _ := index.lookup(m)
	for _, param := range params {
		if text, ok := param.text(m); ok {
			h[param.header] = []string{EncodeHeader(text)}
		}
	}
}

// CheckMirror returns a HeaderMismatch error unless h agrees with the modern request m.
func CheckMirror(h Header, m Message, index *ParamIndex) error {
	// The version and the method may not be in Base64, because a gateway that filters by method must
	// see the method that will run.
	for _, plain := range [...][2]string{{HeaderVersion, m.Meta(MetaVersion).Text()}, {HeaderMethod, m.Method()}} {
		if values := h[plain[0]]; len(values) != 1 || values[0] != plain[1] {
			return mismatch(plain[0], values)
		}
	}
	name, named := mirroredName(m)
	if !named {
		return nil
	}
	if err := checkHeader(h, HeaderName, name, false); err != nil {
		return err
	}
	params, _ := index.lookup(m)
	for _, param := range params {
		if err := param.check(h, m); err != nil {
			return err
		}
	}
	return nil
}

// mirroredName returns the value of the Mcp-Name header for m. It covers the extensions too: a task is
// routed by its id, and an event by its type.
func mirroredName(m Message) (string, bool) {
	var name JSON
	switch method := m.Method(); {
	case method == "tasks/get" || method == "tasks/update" || method == "tasks/cancel":
		name = m.Get("taskId")
	case m.Catalogue() == Events:
		name = m.Get("name")
	default:
		return m.Name()
	}
	return name.Text(), name.IsString()
}

func checkHeader(h Header, name, want string, numeric bool) error {
	if values := h[name]; len(values) == 1 {
		if got, ok := DecodeHeader(values[0]); ok && (got == want || numeric && integerText(got) == want) {
			return nil
		}
	}
	return mismatch(name, h[name])
}

func mismatch(name string, values []string) error {
	if len(values) != 1 {
		return Errorf(CodeHeaderMismatch, "the request needs exactly one %s header, with the value from its body", name)
	}
	return Errorf(CodeHeaderMismatch, "the %s header does not match the request body", name)
}
