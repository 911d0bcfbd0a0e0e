package oauth

import (
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"mcp-bridge/testdata/authmock"
)

type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, req)
	return w.Result(), nil
}

// Files that users already have must keep working: change neither this one nor its name.
const (
	version1Name = "3058d7568766c514ad1243549094be2a.json"
	version1     = `{"version":1,"server":"https://api.test/mcp","profile":"work","grant":{"type":"browser",
"client":{"issuer":"https://auth.test","listed_as":"https://auth.test","id":"c1","secret":"s1",
"auth_method":"client_secret_post","redirect_uri":"http://127.0.0.1:4000/callback","registered":true},
"token_endpoint":"https://auth.test/token","resource":"https://api.test","scopes":["read"],
"access_token":"a1","refresh_token":"r1",
"signed_in":"2020-01-01T00:00:00Z","issued":"2020-01-01T00:00:00Z","expiry":"2020-01-01T01:00:00Z"}}`
)

func TestVersion1File(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, version1Name), []byte(version1), 0o600); err != nil {
		t.Fatal(err)
	}
	var seen []string
	base := handlerTransport(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		seen = append(seen, r.URL.String()+" "+r.Form.Encode()+r.Header.Get("Authorization"))
		if r.URL.Path == "/token" {
			authmock.JSON(w, http.StatusOK, map[string]string{"access_token": "a2"})
		}
	})
	tr := New(Config{Server: mustParse("https://api.test/mcp"), Profile: "work", Dir: dir, Base: base, Prompt: io.Discard, Log: slog.Default()})
	defer tr.Close()
	if err := send(t.Context(), tr, http.MethodPost, "", nil); err != nil {
		t.Fatal(err)
	}
	equal(t, "the requests", strings.Join(seen, "\n"),
		"https://auth.test/token client_id=c1&client_secret=s1&grant_type=refresh_token&refresh_token=r1&resource=https%3A%2F%2Fapi.test\n"+
			"https://api.test/mcp Bearer a2")
}

func TestStoreIsPrivateAndHoldsNoFlagSecrets(t *testing.T) {
	r := newRig(t, options{})
	r.dir = filepath.Join(r.dir, "new")
	r.URL += "?key=in-the-query"
	r.Set(func(o *options) { o.Resource = set("resource", "http://"+r.ServerAddr) })
	r.works(r.start(configured))
	r.check(filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		if data, _ := os.ReadFile(path); strings.Contains(string(data), authmock.ClientSecret) || strings.Contains(string(data), "in-the-query") {
			t.Errorf("%s holds a secret from the command line: %s", path, data)
		}
		return err
	}))
}

func TestDamagedFileIsReplaced(t *testing.T) {
	r := newRig(t, options{})
	tr := r.start(Config{})
	r.check(os.WriteFile(tr.store.path(), []byte(version1[:100]), 0o600))
	r.works(tr)
	r.awaitOutput(1, "damaged")
	r.works(r.start(Config{}))
	r.Expect("tab", 1)
}

func TestNewerFileIsLeftAlone(t *testing.T) {
	const newer = `{"version":3,"grant":[]}`
	r := newRig(t, options{})
	tr := r.start(Config{})
	r.check(os.WriteFile(tr.store.path(), []byte(newer), 0o600))
	refused(t, r.post(tr, "call"), "version 3", "upgrade")
	data, _ := os.ReadFile(tr.store.path())
	equal(t, "the file", string(data), newer)
}
