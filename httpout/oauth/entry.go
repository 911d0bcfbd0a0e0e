package oauth

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// entryKey identifies one of the sign-ins to a server. The key is the flags that change who or what a
// token is for, in a canonical spelling, so that logout can show it. Stored files hold these keys, so
// a change to the spelling needs a migration.
func (cfg *Config) entryKey() string {
	var flags []string
	add := func(name, value string) {
		if value != "" {
			flags = append(flags, fmt.Sprintf("--%s %q", name, value))
		}
	}
	if cfg.Grant == ClientCredentials { // a browser and a device sign in the same person
		add("grant", string(cfg.Grant))
	}
	add("client-id", cfg.ClientID)
	add("client-metadata-url", cfg.ClientMetadataURL)
	add("issuer", strings.TrimSuffix(cfg.Issuer, "/"))
	add("resource", cfg.Resource)
	add("scope", scopeSet(strings.Fields(cfg.Scope)))
	for _, name := range slices.Sorted(maps.Keys(cfg.AuthorizeParams)) {
		add("authorize-param", name+"="+cfg.AuthorizeParams.Get(name))
	}
	return strings.Join(flags, " ")
}

// scopeSet spells scopes the same way in any order.
func scopeSet(scopes []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(scopes))), " ")
}

// fitsVersion1 reports whether g could have come from a login with cfg's flags. Version 1 of the store
// kept a grant without its flags.
func (cfg *Config) fitsVersion1(g *grant) bool {
	for name := range cfg.AuthorizeParams {
		// Version 1 did not record these parameters. The three that its manual advised do not select
		// an account, but any other may, as login_hint does.
		if !slices.Contains([]string{"access_type", "audience", "prompt"}, name) {
			return false
		}
	}
	sameClient := g.Client.ID == cmp.Or(cfg.ClientID, cfg.ClientMetadataURL)
	if g.Client.Registered {
		sameClient = cfg.ClientID == ""
	}
	sameResource := g.Resource == unlessNone(cfg.Resource)
	if cfg.Resource == "" {
		sameResource = resourceCovers(g.Resource, cfg.Server)
	}
	sameScopes := cfg.Scope == "" || scopeSet(g.Scopes) == scopeSet(strings.Fields(unlessNone(cfg.Scope)))
	rightIssuer := cfg.Issuer == "" || sameIssuer(cfg.Issuer, g.Client.Issuer)
	sameType := (cfg.Grant == ClientCredentials) == (g.Type == ClientCredentials)
	return sameClient && sameResource && sameScopes && rightIssuer && sameType
}

// version1Key returns an entry key for a grant from version 1 of the store: the fewest flags that g fits.
func (cfg *Config) version1Key(g *grant) string {
	fewest := Config{Grant: g.Type}
	if !g.Client.Registered {
		fewest.ClientID = g.Client.ID
	}
	if !resourceCovers(g.Resource, cfg.Server) {
		fewest.Resource = cmp.Or(g.Resource, None)
	}
	return fewest.entryKey()
}
