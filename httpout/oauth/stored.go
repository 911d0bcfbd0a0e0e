package oauth

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A StoredSignIn describes a sign-in, without its tokens.
type StoredSignIn struct {
	Server      string    // its URL without the query; the path may hold a key
	Flags       string    // the flags that select it; empty if it was made with none
	Expiry      time.Time // of the access token; zero if the issuer gave none
	Refreshable bool      // the bridge can get a new token without a login
}

// StoredSignIns returns every sign-in in dir that has a token. It changes no file.
func StoredSignIns(dir string) (signIns []StoredSignIn) {
	store := tokenStore{cfg: &Config{Dir: dir}}
	for _, file := range store.allFiles() {
		add := func(flags string, g *grant) {
			if g.AccessToken == "" {
				return
			}
			if file.Profile != "" {
				flags = strings.TrimSpace(fmt.Sprintf("--profile %q %s", file.Profile, flags))
			}
			signIns = append(signIns, StoredSignIn{file.Server, flags, g.Expiry, g.refreshable()})
		}
		for flags, rec := range file.SignIns {
			add(flags, rec.grantOrEmpty())
		}
		if server, err := url.Parse(file.Server); err == nil && file.Version1Grant != nil {
			add((&Config{Server: server}).version1Key(file.Version1Grant), file.Version1Grant)
		}
	}
	slices.SortFunc(signIns, func(a, b StoredSignIn) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Flags, b.Flags))
	})
	return signIns
}
