package kit

import (
	"encoding/json"
	"fmt"
	"strconv"
)

// JSON is a value's exact text. The empty string is a value that is absent.
type JSON string

// Quote returns text as a JSON string.
func Quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// Get follows object keys (strings) and array indexes (ints).
func (j JSON) Get(path ...any) JSON {
	for _, step := range path {
		if key, ok := step.(string); ok {
			j = j.Fields()[key]
		} else if items := j.Items(); step.(int) < len(items) {
			j = items[step.(int)]
		} else {
			return ""
		}
	}
	return j
}

// UnmarshalJSON keeps the text as it is.
func (j *JSON) UnmarshalJSON(data []byte) error {
	*j = JSON(data)
	return nil
}

func decode[T any](j JSON) (v T) {
	_ = json.Unmarshal([]byte(j), &v) // A value of another type reads as the zero value.
	return v
}

// Fields returns an object's members.
func (j JSON) Fields() map[string]JSON { return decode[map[string]JSON](j) }

// Items returns an array's elements.
func (j JSON) Items() []JSON { return decode[[]JSON](j) }

// Str returns a string's value.
func (j JSON) Str() string { return decode[string](j) }

// Int returns an integer's value.
func (j JSON) Int() int {
	n, _ := strconv.Atoi(string(j))
	return n
}

// Method returns a message's method.
func (j JSON) Method() string { return j.Get("method").Str() }

// Code returns a response's error code, or 0.
func (j JSON) Code() int { return j.Get("error", "code").Int() }

// Problem returns a response's error message.
func (j JSON) Problem() string { return j.Get("error", "message").Str() }

// Text returns the first text of a tool's response.
func (j JSON) Text() string { return j.Get("result", "content", 0, "text").Str() }

// Structured follows path in the structuredContent of a tool's response.
func (j JSON) Structured(path ...any) JSON {
	return j.Get("result", "structuredContent").Get(path...)
}

// String shortens a long value for a failure message. Use string(j) for all of it.
func (j JSON) String() string {
	if len(j) > 2000 {
		return fmt.Sprintf("%s… (%d bytes)", string(j[:2000]), len(j))
	}
	return string(j)
}
