package trace

import (
	"net/http"
	"slices"
	"sync"

	"mcp-bridge/internal/secret"
)

const (
	// shortestSecret is the shortest secret that is masked everywhere. A shorter one would match
	// payloads by chance, so it is masked only in a refusal.
	shortestSecret = 8

	// olderSecrets is how many secrets are remembered beside those of the latest request. It is
	// bounded because cookies can change with each request.
	olderSecrets = 64
)

// secrets are the credentials of ours that the other side has seen, and so might quote.
type secrets struct {
	mu    sync.Mutex
	words []string // replaced but never modified, because queued lines share the slice
}

func (s *secrets) current() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.words
}

// Hide masks each word of values in all later lines, on both sides: what a server quotes goes on
// to the client.
func (f *File) Hide(values ...string) {
	if f == nil {
		return
	}
	words := secret.WordsOf(values...)
	f.secrets.mu.Lock()
	defer f.secrets.mu.Unlock()
	older := slices.DeleteFunc(slices.Clone(f.secrets.words), func(word string) bool { return slices.Contains(words, word) })
	f.secrets.words = append(words, older[:min(len(older), olderSecrets)]...)
}

func (l *line) mask(text string) string {
	words := secret.Words(l.secrets)
	if l.status < http.StatusMultipleChoices {
		words = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return len(word) < shortestSecret })
	}
	return words.Mask(text)
}
