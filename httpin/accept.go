package httpin

import (
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const typeJSON, typeEvents = "application/json", "text/event-stream"

// accepted is the kinds of reply that a client takes.
type accepted struct{ json, events bool }

func acceptedBy(r *http.Request) accepted {
	values := r.Header["Accept"]
	if len(values) == 0 || values[0] == "" || values[0] == typeJSON+", "+typeEvents {
		return accepted{true, true}
	}
	ranges := strings.Join(values, ",")
	return accepted{accepts(ranges, typeJSON), accepts(ranges, typeEvents)}
}

// accepts reports whether the ranges of an Accept header allow mediaType. The most specific range
// decides (RFC 9110, section 12.5.1).
func accepts(ranges, mediaType string) bool {
	major, _, _ := strings.Cut(mediaType, "/")
	best, allowed := -1, false
	for item := range strings.SplitSeq(ranges, ",") {
		name, params, _ := mime.ParseMediaType(item)
		if rank := slices.Index([]string{"*/*", major + "/*", mediaType}, name); rank > best {
			quality, err := strconv.ParseFloat(params["q"], 64)
			best, allowed = rank, err != nil || quality > 0
		}
	}
	return allowed
}
