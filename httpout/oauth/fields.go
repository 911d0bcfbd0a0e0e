package oauth

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	maxDocument = 1 << 20
	maxSeconds  = math.MaxInt32 // 68 years; a Duration overflows at 292
)

// fields holds the members of a metadata document, or of an issuer's answer. Real servers get the
// types wrong, so each field is read by itself, in any spelling that has only one meaning. A field
// that cannot be read counts as absent.
type fields map[string]any

// fetch sends req and reads at most maxDocument bytes of the answer. It finds fields only in a body
// that is a form or a JSON object. JSON is read whatever the Content-Type says.
func fetch(client *http.Client, req *http.Request) (status int, _ fields, _ error) {
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxDocument))
	if err != nil {
		return 0, nil, err
	}
	doc := fields{}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	decoder.UseNumber() // a client id may be a long number
	err = decoder.Decode(&doc)
	label := resp.Header.Get("Content-Type")
	if err != nil && (strings.HasPrefix(label, formType) || strings.HasPrefix(label, "text/plain")) {
		form, _ := url.ParseQuery(string(body)) // it returns the pairs that it could read
		for name := range form {
			doc[name] = form.Get(name)
		}
	}
	return resp.StatusCode, doc, nil
}

// values returns the strings and numbers in an array field. A single value counts as an array of one.
func (f fields) values(name string) (values []string) {
	items, isArray := f[name].([]any)
	if !isArray {
		items = []any{f[name]}
	}
	for _, item := range items {
		switch item := item.(type) {
		case string:
			values = append(values, item)
		case json.Number:
			values = append(values, item.String())
		}
	}
	return values
}

// has reports whether a field says anything, readable or not.
func (f fields) has(name string) bool {
	items, isArray := f[name].([]any)
	return f[name] != nil && (!isArray || len(items) > 0)
}

// text returns a field that has one value.
func (f fields) text(name string) string {
	if values := f.values(name); len(values) == 1 {
		return values[0]
	}
	return ""
}

// words returns a list, given as an array or as one string with spaces. It is nil only if the field is
// absent, so that callers can tell an empty list from none.
func (f fields) words(name string) []string {
	if _, isArray := f[name].([]any); !isArray && f.text(name) == "" {
		return nil
	}
	return strings.Fields(strings.Join(f.values(name), " "))
}

func (f fields) isTrue(name string) bool {
	return f[name] == true || strings.EqualFold(f.text(name), "true")
}

// seconds returns a span of time, or 0.
func (f fields) seconds(name string) time.Duration {
	n, err := strconv.ParseFloat(f.text(name), 64)
	if err != nil || math.IsNaN(n) {
		return 0
	}
	return time.Duration(max(-maxSeconds, min(n, maxSeconds))) * time.Second
}
