package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"mcp-bridge/framing"
	"mcp-bridge/testdata/authmock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type options = authmock.Options

// A rig is a mock and a store, which any number of Transports share as
// processes would.
type rig struct {
	*authmock.Mock
	t      *testing.T
	dir    string
	base   http.RoundTripper // nil for the real network
	output output
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func newRig(t *testing.T, opts options) *rig {
	t.Parallel()
	r := &rig{Mock: authmock.Start(t, opts), t: t, dir: t.TempDir()}
	t.Cleanup(func() { checkNoSecret(t, r.output.String()) })
	return r
}

func checkNoSecret(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, "secret-") || strings.Contains(text, authmock.ClientSecret) {
		t.Errorf("a secret shows in %q", text)
	}
}

func mustParse(address string) *url.URL {
	u, err := url.Parse(address)
	if err != nil {
		panic(err)
	}
	return u
}

// start returns a new Transport with the settings in cfg.
func (r *rig) start(cfg Config) *Transport {
	cfg.Server, cfg.Dir = mustParse(r.URL), r.dir
	cfg.Base = cmp.Or[http.RoundTripper](r.base, &http.Transport{DisableKeepAlives: true})
	cfg.Prompt, cfg.Log = &r.output, slog.New(slog.NewTextHandler(&r.output, nil))
	tr := New(cfg)
	tr.open = r.Open
	r.t.Cleanup(tr.Close)
	return tr
}

// startWithoutLogins returns a Transport such as that of check.
func (r *rig) startWithoutLogins(cfg Config) *Transport {
	tr := r.start(cfg)
	tr.StopLogins()
	return tr
}

// send makes a request that the mock echoes.
func send(ctx context.Context, tr *Transport, method, body string, header http.Header) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, tr.cfg.Server.String(), strings.NewReader(body))
	if err != nil {
		return err
	}
	if header != nil {
		req.Header = header
	}
	resp, err := tr.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if echo, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK || string(echo) != body {
		return fmt.Errorf("got %d %q, want an echo of %q", resp.StatusCode, echo, body)
	}
	if req.Header.Get("Authorization") != "" {
		return errors.New("the caller's request was changed")
	}
	return nil
}

func (r *rig) post(tr *Transport, body string) error {
	return send(r.t.Context(), tr, http.MethodPost, body, nil)
}

func (r *rig) postLater(tr *Transport) <-chan error {
	done := make(chan error, 1)
	go func() { done <- r.post(tr, "call") }()
	return done
}

func (r *rig) works(tr *Transport) *Transport {
	r.t.Helper()
	r.check(r.post(tr, "call"))
	return tr
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// refused checks that err did not run, and has a hint, and each of the words.
func refused(t *testing.T, err error, words ...string) {
	t.Helper()
	if !framing.DidNotRun(err) {
		t.Fatalf("got %v, want a sign-in error", err)
	}
	checkNoSecret(t, framing.Describe(err))
	for _, word := range append(words, "\nhint: ") {
		if !strings.Contains(framing.Describe(err), word) {
			t.Errorf("the error does not say %q: %v", word, err)
		}
	}
}

func (r *rig) edit(cfg Config, change func(*record)) {
	r.t.Helper()
	r.check(r.start(cfg).store.update(r.t.Context(), func(rec *record) error {
		change(rec)
		return nil
	}))
}

// stored returns the grant that an entry with cfg finds.
func (r *rig) stored(cfg Config) (g grant) {
	r.t.Helper()
	r.edit(cfg, func(rec *record) { g = *cmp.Or(rec.Grant, &g) })
	return g
}

// age makes the stored token two hours older.
func (r *rig) age(cfg Config) {
	r.edit(cfg, func(rec *record) {
		rec.Grant.Issued, rec.Grant.Expiry = rec.Grant.Issued.Add(-2*time.Hour), rec.Grant.Expiry.Add(-2*time.Hour)
	})
	r.ExpireTokens()
}

// awaitOutput waits until text has been printed n times.
func (r *rig) awaitOutput(n int, text string) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); strings.Count(r.output.String(), text) < n; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("%q was not printed %d times in:\n%s", text, n, r.output.String())
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// set returns an edit of a metadata document. A nil value deletes the field.
func set(field string, value any) func(*authmock.Mock, map[string]any) {
	return func(_ *authmock.Mock, doc map[string]any) {
		doc[field] = value
		if value == nil {
			delete(doc, field)
		}
	}
}

// at returns an Intercept that answers requests to one path.
func at(path string, answer http.HandlerFunc) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == path {
			answer(w, r)
		}
		return r.URL.Path == path
	}
}

var configured = Config{ClientID: authmock.ClientID, ClientSecret: authmock.ClientSecret}
