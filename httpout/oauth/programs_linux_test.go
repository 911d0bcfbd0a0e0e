package oauth

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
)

func TestBrowserGetsTheAddressAsOneArgument(t *testing.T) {
	const address = "https://auth.test/?a=%s&b=$HOME;c"
	r := &rig{t: t, dir: t.TempDir()}
	opener := filepath.Join(r.dir, "xdg-open")
	// It fails, so that the log says when it has ended.
	r.check(os.WriteFile(opener, []byte("#!/bin/sh\nprintf '[%s]' \"$@\" >\"$0.args\"\nexit 3\n"), 0o700))
	t.Setenv("PATH", r.dir)
	cfg := Config{Log: slog.New(slog.NewTextHandler(&r.output, nil))}
	for i, c := range []struct{ browser, want string }{
		{"", "[" + address + "]"},
		{"xdg-open --tab", "[--tab][" + address + "]"},
		{"xdg-open --tab %s --quiet", "[--tab][" + address + "][--quiet]"},
	} {
		t.Setenv("BROWSER", c.browser)
		r.check(cfg.openBrowser(address))
		r.awaitOutput(i+1, "exit status 3")
		args, err := os.ReadFile(opener + ".args")
		r.check(err)
		equal(t, "with BROWSER="+c.browser+", the list of arguments", string(args), c.want)
	}
}
